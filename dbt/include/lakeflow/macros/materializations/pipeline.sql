{#- The four materializations differ only in what the adapter does for them. -#}

{% materialization streaming_table, adapter='lakeflow', supported_languages=['sql', 'python'] %}
  {{ return(lakeflow_materialize()) }}
{% endmaterialization %}

{% materialization copy_into, adapter='lakeflow' %}
  {{ return(lakeflow_materialize()) }}
{% endmaterialization %}

{% materialization apply_changes, adapter='lakeflow', supported_languages=['sql', 'python'] %}
  {{ return(lakeflow_materialize()) }}
{% endmaterialization %}

{% materialization materialized_view, adapter='lakeflow', supported_languages=['sql', 'python'] %}
  {{ return(lakeflow_materialize()) }}
{% endmaterialization %}

{% macro lakeflow_materialize() %}
  {% set relation = this.incorporate(type='table') %}
  {% set pipeline = adapter.lakeflow_pipeline(model, context) %}
  {% if not pipeline.check() %}
    {% do store_result('main', response=pipeline.update()) %}
    {{ return({'relations': []}) }}
  {% endif %}
  {{ run_hooks(pre_hooks) }}
  {% do context.update({'compiled_code': pipeline.query()}) %}
  {% do store_result('main', response=pipeline.update()) %}
  {% do apply_grants(relation, config.get('grants'), should_revoke=true) %}
  {{ run_hooks(post_hooks) }}
  {{ return({'relations': [relation]}) }}
{% endmacro %}
