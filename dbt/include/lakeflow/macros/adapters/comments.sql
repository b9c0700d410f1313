{#- dbt-spark's versions of these escape quotes but not backslashes, and commit on every run. -#}

{% macro lakeflow__comment_clause() -%}
  {%- if config.persist_relation_docs() and model.description -%}
    comment {{ adapter.lakeflow_literal(model.description) }}
  {%- endif -%}
{%- endmacro %}

{% macro lakeflow__persist_docs(relation, model, for_relation, for_columns) -%}
  {% set columns = model.columns if config.persist_column_docs() else {} %}
  {% if columns %}
    {% set stored = adapter.get_columns_in_relation(relation) | map(attribute='name') | list %}
    {% set columns = validate_doc_columns(relation, columns, stored) %}
  {% endif %}
  {% do adapter.lakeflow_builtin(model, context).store_docs(columns) %}
{%- endmacro %}

{% macro get_column_comment_sql(column_name, column_dict) -%}
  {{ adapter.quote(column_name) }}
  {%- if column_dict.get(column_name, {}).get('description') %} comment {{ adapter.lakeflow_literal(column_dict[column_name]['description']) }}{% endif -%}
{%- endmacro %}
