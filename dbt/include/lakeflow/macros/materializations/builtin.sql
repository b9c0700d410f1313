{#- dbt's own materializations, checked first and with Delta as the default. -#}

{% materialization table, adapter='lakeflow', supported_languages=['sql', 'python'] %}
  {% do adapter.lakeflow_builtin(model, context).prepare() %}
  {{ return(lakeflow_build_table()) }}
{% endmaterialization %}

{% materialization view, adapter='lakeflow' %}
  {% set builtin = adapter.lakeflow_builtin(model, context) %}
  {% do builtin.prepare() %}
  {% if builtin.reads_files() %}
    {{ log(model.name ~ ": A view in Spark cannot read files this way, so it is built as a table.", info=true) }}
    {{ return(lakeflow_build_table()) }}
  {% endif %}
  {% do context.update({'sql': builtin.view_sql()}) %}
  {% set built = materialization_view_spark() %}
  {% do builtin.mark_sampled_view() %}
  {{ return(built) }}
{% endmaterialization %}

{% macro lakeflow_build_table() %}
  {% set builtin = adapter.lakeflow_builtin(model, context) %}
  {% if builtin.has_rules() %}
    {{ return(lakeflow_materialize()) }}
  {% endif %}
  {{ run_hooks(pre_hooks) }}
  {% set origin = builtin.origin() %}
  {% set left_alone = builtin.left_alone(origin) %}
  {% if left_alone %}
    {% do store_result('main', response=left_alone) %}
  {% else %}
    {{ lakeflow_replace_table(load_relation(this), builtin.query(), origin) }}
  {% endif %}
  {{ return(lakeflow_finish_table(is_written=not left_alone)) }}
{% endmacro %}

{% macro lakeflow_replace_table(existing, query, properties={}) %}
  {% set builtin = adapter.lakeflow_builtin(model, context) %}
  {% set format = config.get('file_format') %}
  {% set replaces = existing and (format == 'delta' and existing.is_delta or format == 'iceberg' and existing.is_iceberg) %}
  {% set is_dropped = not replaces and (existing or format != 'delta') %}
  {% set rows = builtin.make_way(query) if is_dropped else query %}
  {% do context.update({'lakeflow_own_properties': dict(properties, **builtin.sample_properties())}) %}
  {% call statement('main') %}{{ create_table_as(false, this.incorporate(type='table'), rows) }}{% endcall %}
  {% if is_dropped %}{% do builtin.drop_next_rows() %}{% endif %}
{% endmacro %}

{% macro lakeflow_finish_table(is_written=true) %}
  {% set relation = this.incorporate(type='table') %}
  {% if is_written %}{% do adapter.lakeflow_builtin(model, context).maintain() %}{% endif %}
  {% do apply_grants(relation, config.get('grants'), should_revoke=true) %}
  {% do persist_docs(relation, model) %}
  {{ run_hooks(post_hooks) }}
  {{ return({'relations': [relation]}) }}
{% endmacro %}

{#- dbt-spark's version stores helper columns when unique_key is a list. -#}
{% materialization snapshot, adapter='lakeflow' %}
  {% set builtin = adapter.lakeflow_builtin(model, context) %}
  {% do builtin.prepare() %}
  {% do model.setdefault('database', none) %}
  {% set built = materialization_snapshot_default() %}
  {% do builtin.maintain() %}
  {{ return(built) }}
{% endmaterialization %}

{% materialization seed, adapter='lakeflow' %}
  {% set builtin = adapter.lakeflow_builtin(model, context) %}
  {% do builtin.prepare() %}
  {% set agate_table = load_agate_table() %}
  {% do store_result('agate_table', response='OK', agate_table=agate_table) %}
  {{ run_hooks(pre_hooks) }}
  {% do store_result('main', response=builtin.load_seed(agate_table, should_full_refresh())) %}
  {{ return(lakeflow_finish_table()) }}
{% endmaterialization %}
