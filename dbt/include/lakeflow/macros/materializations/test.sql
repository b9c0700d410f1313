{% materialization test, adapter='lakeflow' %}
  {% set rows = adapter.lakeflow_test(model, context).reported_rows() %}
  {% if rows %}
    {% do context.update({'sql': rows}) %}
  {% endif %}
  {{ return(materialization_test_default()) }}
{% endmaterialization %}

{% materialization unit, adapter='lakeflow' %}
  {% do context.update({'sql': adapter.lakeflow_unit_test(model, context).query()}) %}
  {{ return(materialization_unit_default()) }}
{% endmaterialization %}

{% macro lakeflow__get_test_sql(main_sql, fail_calc, warn_if, error_if, limit) -%}
  {% set error_if = error_if if adapter.lakeflow_test(model, context).may_fail() else "< 0 and false" %}
  {{ default__get_test_sql(main_sql, fail_calc, warn_if, error_if, limit) }}
{%- endmacro %}
