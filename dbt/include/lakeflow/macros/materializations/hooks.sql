{#- Spark has no transactions, so hooks run whichever side of one they ask for. -#}
{% macro lakeflow_run_hooks(hooks) %}
  {% for hook in hooks %}
    {% set rendered = render(hook.get('sql')) | trim %}
    {% if rendered %}
      {% call statement() %}{{ rendered }}{% endcall %}
    {% endif %}
  {% endfor %}
{% endmacro %}
