{#- A shallow clone has the rows of a Delta table and none of its history, and so no checkpoint. -#}
{% materialization clone, adapter='lakeflow' %}
  {% set existing = load_relation(this) %}
  {% if not defer_relation %}
    {{ log("No relation found in state manifest for " ~ model.unique_id, info=true) }}
    {{ return({'relations': []}) }}
  {% elif existing and not flags.FULL_REFRESH %}
    {{ log("Relation " ~ existing ~ " already exists", info=true) }}
    {{ return({'relations': []}) }}
  {% elif defer_relation.table_name == this.table_name %}
    {{ log("Target relation and source relation are the same, skipping clone for relation " ~ this, info=true) }}
    {{ return({'relations': []}) }}
  {% endif %}

  {% do adapter.lakeflow_builtin(model, context).protect() %}
  {% set original = load_relation(defer_relation) %}
  {% if not (original and original.is_delta and can_clone_table()) %}
    {{ return(materialization_view_spark()) }}
  {% endif %}
  {% set relation = this.incorporate(type='table') %}
  {#- Delta clones only into an empty table. -#}
  {% for old in (load_relation(quarantine_of(relation)), existing) if old %}
    {% do adapter.lakeflow_builtin(model, context).empty_misplaced_clone(old) %}
    {% do adapter.drop_relation(old) %}
  {% endfor %}
  {% call statement('main') %}{{ create_or_replace_clone(relation, original) }}{% endcall %}
  {% if load_relation(quarantine_of(original)) %}
    {% do run_query(create_or_replace_clone(quarantine_of(relation), quarantine_of(original))) %}
  {% endif %}
  {% do apply_grants(relation, config.get('grants'), should_revoke=true) %}
  {% do persist_docs(relation, model) %}
  {{ return({'relations': [relation]}) }}
{% endmaterialization %}
