"""The JSON Schema that editors check schema.yml against."""

import json

import pytest
import yaml
from click.testing import CliRunner
from jsonschema import Draft202012Validator

from dbt.adapters.lakeflow.cli.main import main
from dbt.adapters.lakeflow.config import options
from tests.support.paths import ROOT

SCHEMA = json.loads(CliRunner().invoke(main, ["json-schema"]).output)
VALIDATOR = Draft202012Validator(SCHEMA)


def test_it_has_every_config_and_accepts_the_sample_project():
    Draft202012Validator.check_schema(SCHEMA)
    assert set(SCHEMA["$defs"]["config"]["properties"]) == {
        *(option.name for option in vars(options).values() if isinstance(option, options.Option)),
        "materialized",
    } - set(options.RULE.names)
    files = [*(ROOT / "sample_project/models").rglob("*.yml")]
    assert files
    for file in files:
        VALIDATOR.validate(yaml.safe_load(file.read_text()))


@pytest.mark.parametrize(
    "wrong",
    [
        "config: {stored_as_scd_type: 3}",
        "config: {expectations: {positive: {condition: a > 0, on_violaton: drop}}}",
        "data_tests: [{expect: {arguments: {}}}]",
        "data_tests: [{expect: {arguments: {condition: a}, config: {fail_above: many}}}]",
        "columns: [{name: a, data_tests: [{not_null: {config: {on_violation: skip}}}]}]",
    ],
)
def test_it_finds_a_mistake(wrong):
    assert not VALIDATOR.is_valid(yaml.safe_load(f"models: [{{name: m, {wrong}}}]"))
