"""Spark's time to plan a nested column grows with its SQL, so that must stay small."""

from dbt.adapters.lakeflow.config.profile.paths import PathResolver
from dbt.adapters.lakeflow.sources.files.formats.raw import RawField, RawFiles
from dbt.adapters.lakeflow.sources.files.schema.given_types import GivenTypes
from dbt.adapters.lakeflow.sources.files.schema.projection import project
from dbt.adapters.lakeflow.sources.files.spec import read_files_spec
from dbt.adapters.lakeflow.sql.extensions.forms import FileCall
from dbt.adapters.lakeflow.sql.types import parse_type


def test_a_nested_field_is_converted_once_and_checked_once_however_deep_it_lies():
    spec = read_files_spec(FileCall("landing", ()), PathResolver("/"))
    raw = RawFiles("select * from files", [RawField("a", "field_0", "variant")])
    for depth in (1, 50):
        type_ = parse_type(f"{'struct<a:' * depth}date{'>' * depth}")
        projection = project(spec, raw, [("a", type_)], GivenTypes([], [], {}, ()), "_rescued_data")
        assert [sql.count(" AS date)") for sql in (projection.query, projection.troubled)] == [2, 2]
