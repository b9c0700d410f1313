{#- What these compile to holds for any table. Where a model enforces the rule, the test materialization replaces it. -#}

{% test expect(model, condition, column_name=none) %}
  {%- set rows = "select count(*) as `rows` from " ~ model ~ " having" if adapter.lakeflow_aggregates(condition)
    else "select * from " ~ model ~ " where" %}
  {{ rows }} ({{ "\n" ~ condition ~ "\n" }}) is not true
{% endtest %}

{% test expect_type(model, column_name, type) %}
  {%- set column = adapter.quote(column_name.strip('`')) %}
  select * from {{ model }} where {{ column }} is not null and try_cast({{ column }} as {{ type }}) is null
{% endtest %}

{% test expectations_met(model) %}
  select * from {{ model }} where false
{% endtest %}
