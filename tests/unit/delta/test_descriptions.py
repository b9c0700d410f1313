"""What is read off the descriptions of tables and files."""

import pytest

from dbt.adapters.lakeflow.delta.description import Description
from dbt.adapters.lakeflow.sources.files.listing import File


@pytest.mark.parametrize(
    ("properties", "is_managed"),
    [
        ("[delta.feature.catalogManaged=supported,delta.minReaderVersion=3]", True),
        ("[a=b,delta.feature.catalogOwned-preview=supported]", True),
        ("[delta.feature.appendOnly=supported]", False),
    ],
)
def test_a_catalog_managed_table_is_known_by_its_feature(properties, is_managed):
    assert Description([], {}, {"Table Properties": properties}).is_catalog_managed == is_managed


@pytest.mark.parametrize(("other", "is_same"), [(5_000, True), (5_250, True), (5_251, False), (4_000, False)])
def test_a_time_in_whole_seconds_stands_for_any_within_that_second(other, is_same):
    assert File("a", 1, 5_250).is_same_version(File("a", 1, other)) == is_same
