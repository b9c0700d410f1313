"""Locations and options of read_files."""

import pytest

from dbt.adapters.lakeflow.config.profile.paths import PathResolver
from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.sources.files.spec import read_files_spec
from dbt.adapters.lakeflow.sql.dialect.paths import with_mapped_paths
from dbt.adapters.lakeflow.sql.extensions.forms import FileCall


def spec(location, **options):
    return read_files_spec(FileCall(location, tuple(options.items())), PathResolver("/project"))


@pytest.mark.parametrize(
    "location",
    ["hdfs://nn:8020/in/ann@corp.com/x", "hdfs://nn:8020/ann@corp.com", "abfss://box@account.dfs.example/a:b@c"],
)
def test_an_at_sign_in_a_path_is_no_credential(location):
    assert spec(location).folder == location


@pytest.mark.parametrize("location", ["s3a://id:secret@bucket/in", "s3a://id:sec/ret@bucket/in", "ftp://ann:1234@host"])
def test_credentials_in_a_location_are_refused(location):
    with pytest.raises(ConfigError, match="must not hold credentials"):
        spec(location)


@pytest.mark.parametrize("option", ["useIncrementalListing", "cloudFiles.backfillInterval", "maxFileAge"])
def test_options_that_tune_the_listing_of_databricks_have_no_effect(option):
    tuned, plain = spec("landing", **{option: "true"}), spec("landing")
    assert (tuned.selection, tuned.policy) == (plain.selection, plain.policy)


def test_a_path_that_is_named_like_a_table_is_mapped_once():
    mapped = PathResolver("/project", {"/data": "/data/dev"}).mapped
    sql = with_mapped_paths("select 'json.`/data/a`' from json.`//data//a`, csv.`/other/b`", mapped)
    assert sql == with_mapped_paths(sql, mapped) == "select 'json.`/data/a`' from json. `/data/dev/a`, csv.`/other/b`"
