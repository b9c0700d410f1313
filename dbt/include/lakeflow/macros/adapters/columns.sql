{#- dbt-spark's gives rows of DESCRIBE, by which a snapshot's records of deletions lose their values. -#}
{% macro lakeflow__get_columns_in_relation(relation) %}
  {{ return(adapter.get_columns_in_relation(relation)) }}
{% endmacro %}

{#- dbt-spark's versions of these cannot drop a column of a Delta table. -#}

{% macro lakeflow__sync_column_schemas(on_schema_change, relation, changes) %}
  {% if relation.is_delta and on_schema_change == 'sync_all_columns' %}
    {% do adapter.lakeflow_builtin(model, context).sync_columns(
      relation, changes.source_not_in_target, changes.target_not_in_source, changes.new_target_types
    ) %}
  {% else %}
    {% do default__sync_column_schemas(on_schema_change, relation, changes) %}
  {% endif %}
{% endmacro %}

{% macro lakeflow__alter_relation_add_remove_columns(relation, add_columns, remove_columns) %}
  {% if execute and load_relation(relation).is_delta %}
    {% do adapter.lakeflow_builtin(model, context).sync_columns(relation, add_columns, remove_columns) %}
  {% elif execute %}
    {% do spark__alter_relation_add_remove_columns(relation, add_columns, remove_columns) %}
  {% endif %}
{% endmacro %}

{#- Under --empty, a ref prints as a subquery. -#}
{% macro lakeflow__alter_column_type(relation, column_name, new_column_type) %}
  {% do spark__alter_column_type(relation.render(), column_name, new_column_type) %}
{% endmacro %}
