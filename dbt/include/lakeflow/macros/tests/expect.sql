{% test expect(model, condition, column_name=none) %}
  {#- `model` here is the relation under test; the context holds the test's own node. -#}
  {{ adapter.lakeflow_expectation_rows(context['model'], model, context) }}
{% endtest %}

{#- A rule applies its own `where`, as its rows may be in the quarantine or gone. -#}
{% macro lakeflow__get_where_subquery(relation) -%}
  {% set is_rule = model.get('test_metadata', {}).get('name') == 'expect' %}
  {{ return(relation if is_rule else default__get_where_subquery(relation)) }}
{%- endmacro %}

{% macro lakeflow__get_test_sql(main_sql, fail_calc, warn_if, error_if, limit) -%}
  {% set error_if = error_if if adapter.lakeflow_may_fail(model, render) else "< 0 and false" %}
  {{ default__get_test_sql(main_sql, fail_calc, warn_if, error_if, limit) }}
{%- endmacro %}
