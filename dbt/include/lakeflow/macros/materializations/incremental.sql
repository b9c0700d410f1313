{% materialization incremental, adapter='lakeflow', supported_languages=['sql', 'python'] %}
  {% set builtin = adapter.lakeflow_builtin(model, context) %}
  {% do builtin.prepare() %}
  {#- An unknown strategy is refused on the first run too. -#}
  {% do adapter.get_incremental_strategy_macro(context, config.get('incremental_strategy')) %}
  {% set existing = load_relation(this) %}
  {% set adds = existing and existing.is_table and not should_full_refresh()
    and not builtin.outgrows_sample() %}
  {% if adds and builtin.is_held_back() %}
    {% do store_raw_result('main', 'OK no_op: its configuration changed', 'OK', 0) %}
    {{ return({'relations': []}) }}
  {% endif %}
  {{ run_hooks(pre_hooks) }}
  {% set query = builtin.query() %}
  {{ lakeflow_add_rows(existing, query) if adds else lakeflow_replace_table(existing, query) }}
  {{ return(lakeflow_finish_table()) }}
{% endmaterialization %}

{% macro lakeflow_add_rows(existing, query) %}
  {% set builtin = adapter.lakeflow_builtin(model, context) %}
  {% set rows = make_temp_relation(this) %}
  {% if config.get('contract').enforced %}{% do get_assert_columns_equivalent(query) %}{% endif %}
  {% do builtin.keep_constraints(columns_may_follow=true) %}
  {% call statement('new_rows') %}{{ create_table_as(true, rows, query) }}{% endcall %}
  {% set columns = process_schema_changes(config.get('on_schema_change') or 'ignore', rows, existing) %}
  {% set strategy = adapter.get_incremental_strategy_macro(context, config.get('incremental_strategy')) %}
  {% call statement('main') %}
    {{ strategy({
      'target_relation': existing,
      'temp_relation': rows,
      'unique_key': config.get('unique_key'),
      'dest_columns': columns or adapter.get_columns_in_relation(existing),
      'incremental_predicates': config.get('predicates') or config.get('incremental_predicates'),
    }) }}
  {% endcall %}
  {% do builtin.keep_constraints(columns_may_follow=false) %}
{% endmacro %}

{% macro get_incremental_replace_where_sql(arguments) %}
  {{ return(adapter.dispatch('get_incremental_replace_where_sql', 'dbt')(arguments)) }}
{% endmacro %}

{% macro lakeflow__get_incremental_merge_sql(arguments) %}
  {{ return(adapter.lakeflow_builtin(model, context).increment(arguments.temp_relation, 'merge')) }}
{% endmacro %}

{% macro lakeflow__get_incremental_append_sql(arguments) %}
  {{ return(adapter.lakeflow_builtin(model, context).increment(arguments.temp_relation, 'append')) }}
{% endmacro %}

{% macro lakeflow__get_incremental_insert_overwrite_sql(arguments) %}
  {{ return(adapter.lakeflow_builtin(model, context).increment(arguments.temp_relation, 'insert_overwrite')) }}
{% endmacro %}

{% macro lakeflow__get_incremental_replace_where_sql(arguments) %}
  {{ return(adapter.lakeflow_builtin(model, context).increment(arguments.temp_relation, 'replace_where')) }}
{% endmacro %}

{% macro lakeflow__get_incremental_delete_insert_sql(arguments) %}
  {{ return(adapter.lakeflow_builtin(model, context).increment(arguments.temp_relation, 'delete+insert')) }}
{% endmacro %}

{% macro lakeflow__get_incremental_microbatch_sql(arguments) %}
  {{ return(adapter.lakeflow_builtin(model, context).increment(arguments.temp_relation, 'microbatch')) }}
{% endmacro %}
