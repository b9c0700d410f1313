import pytest

from dbt.adapters.lakeflow.ivm import bounds


@pytest.fixture(autouse=True)
def bounds_on_duckdb(monkeypatch):
    """DuckDB has other functions for arrays and for text, so it finds one range, and none for a string."""

    def ends(changes, columns):
        answer = "to_json({{'ends': [min({0}), max({0})], 'nulls': bool_or({0} is null)}})"
        return f"select {', '.join(answer.format(column.sql) for column in columns)} from ({changes})"

    monkeypatch.setattr(bounds, "_ends_and_gaps", ends)
    monkeypatch.delitem(bounds._CODINGS, "string")
    monkeypatch.delitem(bounds._CODINGS, "date")
