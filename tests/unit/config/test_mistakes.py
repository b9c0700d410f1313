"""All the mistakes in a config are reported together."""

import re

import pytest

from dbt.adapters.lakeflow.config.builtin import check_builtin_model
from dbt.adapters.lakeflow.errors import ConfigError
from tests.support.states import model_spec_of


def test_every_mistake_of_a_model_is_named_once():
    config = {
        "keys": None,
        "sequence_bye": "at",
        "sequence_by": None,
        "pattern": "*.csv",
        "auto_optimize": "sometimes",
        "refresh_policy": "incremetal",
        "renamed_from": "other.orders",
    }
    with pytest.raises(ConfigError) as refused:
        model_spec_of("apply_changes", config)
    first, *lines = str(refused.value).splitlines()
    assert first == "Its config has 7 mistakes:"
    assert sorted(re.search(r"`(\w+)`", line)[1] for line in lines) == sorted(config)


def test_a_single_mistake_is_no_list():
    with pytest.raises(ConfigError, match=r"^`stored_as_scd_type` cannot be '3'"):
        model_spec_of("apply_changes", {"stored_as_scd_type": 3})


def test_the_mistakes_of_dbts_own_materializations_are_gathered_too():
    config = {"materialized": "incremental", "skip_matched_step": "maybe", "partition_by": 3, "renamed_from": "old"}
    with pytest.raises(ConfigError, match="has 3 mistakes"):
        check_builtin_model(config, "select 1", ())
