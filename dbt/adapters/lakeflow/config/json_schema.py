"""The JSON Schema of the adapter's configs and tests, against which editors check schema.yml."""

from typing import Any

from dbt.adapters.lakeflow.config import options
from dbt.adapters.lakeflow.config.kinds import KINDS
from dbt.adapters.lakeflow.config.option_types import TEXT_SCHEMA
from dbt.adapters.lakeflow.config.options import Option

_Json = dict[str, Any]


def json_schema() -> _Json:
    config = {option.name: _schema_of(option) for group in options.MODEL_GROUPS for option in group.options}
    config[options.EXPECTATIONS.name]["additionalProperties"] = {
        "anyOf": [
            {"type": ["string", "null"]},
            {
                **_ref("rule"),
                "required": ["condition"],
                "properties": {"condition": TEXT_SCHEMA, "where": TEXT_SCHEMA},
                "unevaluatedProperties": False,
            },
        ]
    }
    config["materialized"] = {
        "description": "How the model is built.",
        "anyOf": [{"enum": [*KINDS, "table", "view", "incremental", "ephemeral"]}, {"type": "string"}],
    }
    tests = {
        "expect": _test("Each row must meet the condition.", "condition"),
        "expect_type": _test("Store the column as this type.", "type"),
        "expectations_met": {"description": "Report the rules in the config `expectations`."},
    }
    # dbt's own generic tests can be rules too.
    other_test = {"properties": {"config": _ref("rule")}}
    model = {"config": _ref("config"), "columns": _list_of("tested"), "versions": _list_of("model")}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "The configs and tests that dbt-lakeflow adds to schema.yml",
        "type": "object",
        "properties": {"models": _list_of("model")},
        "$defs": {
            "config": {"type": "object", "properties": config},
            "rule": {"type": "object", "properties": {each.name: _schema_of(each) for each in options.RULE.options}},
            "test": {"properties": tests, "additionalProperties": other_test},
            "tested": {"properties": {"data_tests": _list_of("test"), "tests": _list_of("test")}},
            "model": {**_ref("tested"), "properties": model},
        },
    }


def _schema_of(option: Option[Any]) -> _Json:
    return {"description": option.description, **option.type.schema}


def _test(description: str, argument: str) -> _Json:
    """Describe a test that needs one argument, which dbt takes under `arguments` or on its own."""
    arguments = {argument: TEXT_SCHEMA, "column_name": TEXT_SCHEMA}
    return {
        "description": description,
        "type": "object",
        "anyOf": [{"required": ["arguments"]}, {"required": [argument]}],
        "properties": {
            "arguments": {"type": "object", "required": [argument], "properties": arguments},
            "config": _ref("rule"),
        },
    }


def _ref(name: str) -> _Json:
    return {"$ref": f"#/$defs/{name}"}


def _list_of(name: str) -> _Json:
    return {"type": "array", "items": _ref(name)}
