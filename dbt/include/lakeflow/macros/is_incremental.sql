{#- dbt's own is false for a model that appends, which would leave out the very filter that keeps duplicates away. -#}
{% macro is_incremental() %}
  {% if not execute %}
    {{ return(false) }}
  {#- dbt calls it for every Python model. -#}
  {% elif model.language == 'python' and model.config.materialized != 'incremental' and 'is_incremental' not in model.raw_code %}
    {{ return(false) }}
  {% elif model.config.materialized in ('streaming_table', 'copy_into') %}
    {{ exceptions.raise_compiler_error(
      "is_incremental() has no meaning in a " ~ model.config.materialized ~ ", which reads only new input by itself. "
      ~ "Remove that block. To keep one row for each key, set `deduplicate_by`, or make the model apply_changes."
    ) }}
  {% endif %}
  {% set relation = adapter.get_relation(this.database, this.schema, this.table) %}
  {{ return(
    model.config.materialized == 'incremental' and relation is not none and relation.type == 'table'
    and not should_full_refresh() and not adapter.lakeflow_builtin(model, context).outgrows_sample()
  ) }}
{% endmacro %}
