"""Configs and profiles."""

import pytest
from dbt_common.exceptions import DbtConfigError

from dbt.adapters.lakeflow.config.apply_changes import read_changes_spec
from dbt.adapters.lakeflow.config.builtin import check_builtin_model
from dbt.adapters.lakeflow.config.profile.paths import PathResolver
from dbt.adapters.lakeflow.config.rules import read_rule
from dbt.adapters.lakeflow.credentials import LakeflowCredentials
from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.sources.files.spec import read_files_spec
from dbt.adapters.lakeflow.sql.extensions.forms import FileCall


@pytest.mark.parametrize(
    ("location", "declared", "folder", "glob"),
    [
        ("./landing/orders/", "landing/orders", "/project/landing/orders", ""),
        ("../landing/2024-*/*.csv", "../landing", "/landing", "2024-*/*.csv"),
        ("s3a://bucket/a//b/{x,y}", "s3a://bucket/a//b", "s3a://bucket/a/b", "{x,y}"),
        ("/Volumes/raw/orders", "/Volumes/raw/orders", "/project/mapped/orders", ""),
        ("/Volumes/rawer", "/Volumes/rawer", "/Volumes/rawer", ""),
    ],
)
def test_locations(location, declared, folder, glob):
    spec = read_files_spec(FileCall(location, ()), PathResolver("/project", {"/Volumes/raw": "mapped"}))
    assert (spec.declared, spec.folder, spec.selection.glob) == (declared, folder, glob)


@pytest.mark.parametrize(
    ("limit", "violations", "fails"), [(2, 2, False), (2, 3, True), ("5%", 5, False), ("4.9 %", 5, True), (0, 1, True)]
)
def test_fail_above(limit, violations, fails):
    assert read_rule("r", "a", {"fail_above": limit}).fails_update(violations, 100) is fails


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"keys": None}, "needs `keys`"),
        ({"keys": [1]}, "must be text or a list"),
        ({"sequence_by": None}, "needs `sequence_by`"),
        ({"stored_as_scd_type": 3}, "Valid choices: 1, 2"),
        ({"column_list": "a", "except_column_list": "b"}, "both set"),
        ({"except_column_list": "ID"}, "must be stored"),
        ({"track_history_column_list": "a"}, "stored_as_scd_type: 2"),
        ({"ignore_null_updates_column_list": "a", "ignore_null_updates_except_column_list": "b"}, "both set"),
        ({"ignore_null_updates_column_list": "a", "ignore_null_updates": False}, "Remove one of them"),
        *(
            ({"history_retention": time}, "such as '30 days'")
            for time in ("a month", "-1 day", "1.5 seconds", f"{10**12} weeks")
        ),
        ({"from_snapshot": True, "apply_as_deletes": "gone"}, "no meaning with `from_snapshot`"),
        ({"allow_empty_snapshot": True}, "no meaning without `from_snapshot`"),
    ],
)
def test_wrong_apply_changes_configs(config, message):
    with pytest.raises(ConfigError, match=message):
        read_changes_spec({"keys": "id", "sequence_by": "lsn", **config})


@pytest.mark.parametrize(
    ("profile", "message"),
    [
        ({"method": "thrit"}, "Did you mean 'thrift'"),
        ({"method": "thrift"}, "`host` go together"),
        ({"host": "somewhere"}, "`host` go together"),
        ({"warehose": "x"}, "Did you mean `warehouse`"),
        ({"method": "connect"}, "`remote` go together"),
        ({"idle_timeout": "soon"}, "such as '30 minutes'"),
        ({"method": "thrift", "host": "h", "auth": "ldap"}, "needs `password`"),
        ({"schema": None}, "`schema` is missing"),
    ],
)
def test_wrong_profiles(profile, message):
    with pytest.raises(DbtConfigError, match=message):
        LakeflowCredentials.from_dict({"schema": "analytics", **profile})


@pytest.mark.parametrize("key", ["partiton_by", "tblproperies", "location_rot", "file_fromat"])
def test_a_near_miss_is_refused_on_an_ordinary_model_too(key):
    with pytest.raises(ConfigError, match="Did you mean"):
        check_builtin_model({"materialized": "table", key: "x"}, "select 1", [])
