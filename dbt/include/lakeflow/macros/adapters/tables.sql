{% macro lakeflow__file_format_clause() -%}
  using {{ config.get('file_format') or 'delta' }}
{%- endmacro %}

{#- The change data feed lets materialized views downstream refresh incrementally. -#}
{% macro lakeflow__tblproperties_clause() -%}
  {%- set properties = {'delta.enableChangeDataFeed': 'true'} if config.get('file_format') == 'delta' else {} -%}
  {%- do properties.update(config.get('tblproperties') or {}) -%}
  {%- if properties -%}
    tblproperties (
      {%- for key, value in properties.items() -%}
        {{ adapter.lakeflow_literal(key) }} = {{ adapter.lakeflow_literal(value) }}{{ ", " if not loop.last }}
      {%- endfor -%}
    )
  {%- endif -%}
{%- endmacro %}

{#- dbt's snapshot stages its changes in a temporary view, which goes with the connection. -#}
{% macro lakeflow__post_snapshot(staging_relation) %}
{% endmacro %}
