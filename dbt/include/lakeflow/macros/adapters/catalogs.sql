{#- dbt-spark's versions of these know no catalog. -#}

{% macro lakeflow__generate_database_name(custom_database_name=none, node=none) -%}
  {% do return(custom_database_name | trim if custom_database_name else target.lakeflow_named_catalog) %}
{%- endmacro %}

{% macro lakeflow__list_schemas(database) -%}
  {% call statement('list_schemas', fetch_result=True, auto_begin=False) %}
    show schemas{% if database %} in {{ database }}{% endif %}
  {% endcall %}
  {{ return(load_result('list_schemas').table) }}
{% endmacro %}

{#- For dbt_utils, and through it for codegen. -#}
{% macro lakeflow__get_tables_by_pattern_sql(schema_pattern, table_pattern, exclude='', database=target.database) %}
  select * from ({{ adapter.lakeflow_tables_query(database, schema_pattern) }})
  where table_name ilike {{ adapter.lakeflow_literal(table_pattern) }}
    and table_name not ilike {{ adapter.lakeflow_literal(exclude) }}
  order by table_schema, table_name
{% endmacro %}
