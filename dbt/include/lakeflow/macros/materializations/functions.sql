{#- dbt's `functions`, as Spark's SQL functions. -#}

{% macro lakeflow__scalar_function_sql(target_relation) %}
  {%- set arguments = [] -%}
  {%- for argument in model.arguments -%}
    {%- set default = '' if argument.get('default_value') is none else ' default ' ~ argument.default_value -%}
    {%- do arguments.append(adapter.quote(argument.name) ~ ' ' ~ argument.data_type ~ default) -%}
  {%- endfor -%}
  create or replace function {{ target_relation.render() }}({{ arguments | join(', ') }})
  returns {{ model.returns.data_type }}
  {% if model.description %}comment {{ adapter.lakeflow_literal(model.description) }}{% endif %}
  {% if model.config.get('volatility') == 'non-deterministic' %}not deterministic{% endif %}
  return {{ model.compiled_code }}
{% endmacro %}

{% materialization function, adapter='lakeflow', supported_languages=['sql'] %}
  {% if model.config.get('type', 'scalar') != 'scalar' %}
    {% do exceptions.raise_compiler_error("Spark defines only scalar functions in SQL. Remove the function's `type`.") %}
  {% endif %}
  {{ run_hooks(pre_hooks) }}
  {% call statement('main') %}{{ scalar_function_sql(this) }}{% endcall %}
  {{ run_hooks(post_hooks) }}
  {{ return({'relations': []}) }}
{% endmaterialization %}
