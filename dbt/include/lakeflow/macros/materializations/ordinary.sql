{#- dbt's own materializations, checked first and with Delta as the default. -#}

{% materialization table, adapter='lakeflow', supported_languages=['sql', 'python'] %}
  {% do adapter.lakeflow_prepare_ordinary(model, context) %}
  {{ return(lakeflow_build_table()) }}
{% endmaterialization %}

{% materialization view, adapter='lakeflow' %}
  {% do adapter.lakeflow_prepare_ordinary(model, context) %}
  {% if adapter.lakeflow_reads_files(compiled_code) %}
    {{ log(model.name ~ ": A view in Spark cannot read files this way, so it is built as a table.", info=true) }}
    {{ return(lakeflow_build_table()) }}
  {% endif %}
  {% do context.update({'sql': adapter.lakeflow_view_sql(model, context)}) %}
  {% set built = materialization_view_spark() %}
  {% do adapter.lakeflow_mark_trial(this) %}
  {{ return(built) }}
{% endmaterialization %}

{% macro lakeflow_build_table() %}
  {% if adapter.lakeflow_has_rules(model, context) %}
    {{ return(lakeflow_materialize()) }}
  {% endif %}
  {{ run_hooks(pre_hooks) }}
  {{ lakeflow_replace_table(load_relation(this), adapter.lakeflow_query(model, context)) }}
  {{ return(lakeflow_finish_table()) }}
{% endmacro %}

{% macro lakeflow_replace_table(existing, query) %}
  {% set format = config.get('file_format') %}
  {% set replaces = existing and (format == 'delta' and existing.is_delta or format == 'iceberg' and existing.is_iceberg) %}
  {% set is_dropped = not replaces and (existing or format != 'delta') %}
  {% set rows = adapter.lakeflow_replace_plain_table(model, query) if is_dropped else query %}
  {% do context.update({'lakeflow_marks': adapter.lakeflow_trial_marks(model, context)}) %}
  {% call statement('main') %}{{ create_table_as(false, this.incorporate(type='table'), rows) }}{% endcall %}
  {% if is_dropped %}{% do adapter.lakeflow_drop_next_rows(model) %}{% endif %}
{% endmacro %}

{% macro lakeflow_finish_table() %}
  {% set relation = this.incorporate(type='table') %}
  {% do adapter.lakeflow_look_after(model, context) %}
  {% do apply_grants(relation, config.get('grants'), should_revoke=true) %}
  {% do persist_docs(relation, model) %}
  {{ run_hooks(post_hooks) }}
  {{ return({'relations': [relation]}) }}
{% endmacro %}

{#- dbt-spark's version stores helper columns when unique_key is a list. -#}
{% materialization snapshot, adapter='lakeflow' %}
  {% do adapter.lakeflow_prepare_ordinary(model, context) %}
  {% do model.setdefault('database', none) %}
  {% set built = materialization_snapshot_default() %}
  {% do adapter.lakeflow_look_after(model, context) %}
  {{ return(built) }}
{% endmaterialization %}

{% materialization seed, adapter='lakeflow' %}
  {% do adapter.lakeflow_prepare_ordinary(model, context) %}
  {% set agate_table = load_agate_table() %}
  {% do store_result('agate_table', response='OK', agate_table=agate_table) %}
  {{ run_hooks(pre_hooks) }}
  {% do store_result('main', response=adapter.lakeflow_load_seed(model, agate_table, should_full_refresh())) %}
  {{ return(lakeflow_finish_table()) }}
{% endmaterialization %}
