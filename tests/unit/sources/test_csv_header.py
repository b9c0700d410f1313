"""What the first lines of a CSV file mean."""

import pytest

from dbt.adapters.lakeflow.config.profile.paths import PathResolver
from dbt.adapters.lakeflow.errors import DataError
from dbt.adapters.lakeflow.sources.files.formats.csv_header import read_layout
from dbt.adapters.lakeflow.sources.files.formats.raw import Expected
from dbt.adapters.lakeflow.sources.files.spec import read_files_spec
from dbt.adapters.lakeflow.sql.extensions.forms import FileCall


def layout(head, known=(), declared=(), **options):
    spec = read_files_spec(FileCall("landing", tuple(options.items())), PathResolver("/project"))
    return read_layout(spec, "a.csv", head, Expected(known, declared))


@pytest.mark.parametrize(
    ("head", "separator", "names", "preamble"),
    [
        ("id;price\n1;1,5\n2;2,5\n", ";", "id price", 1),
        ("id,tags\n1,a;b\n2,c;d\n", ",", "id tags", 1),
        ("Report, Jan\nid;price;n\n1;1,5;1\n2;2,5;1\n", ";", "id price n", 2),
        ("Report\nAs of 2024-01-31\n\nid,price\n1,2\n", ",", "id price", 3),
        ("Report, January\na,b,c,d,e\nv,w,x,y,z\n", ",", "a b c d e", 2),
        ("sep=|\na|b\n1|2\n", "|", "a b", 2),
        (",a\n0,1\n1,2\n", ",", "_c0 a", 1),
        (",a,b\n0,1,2\n", ",", "_c0 a b", 1),
        ("a,b,\n1,2,3\n", ",", "a b _c2", 1),
        ("a,b,,\n1,2,,\n", ",", "a b", 1),
        ("a,b\n1,2,\n3,4,\n", ",", "a b", 1),
        ("country,2023,2024\nUS,1,2\n", ",", "country 2023 2024", 1),
        ("name\nAda\nBo\n", ",", "name", 1),
        ("id,qty\n2,fifty\n4,6,extra\n5,7\n", ",", "id qty", 1),
    ],
)
def test_layouts(head, separator, names, preamble):
    found = layout(head)
    assert (found.separator, found.names) == (separator, tuple(names.split()))
    assert found.skipped_lines + found.preamble == preamble


@pytest.mark.parametrize(
    ("head", "message"),
    [
        ("price\n1,5\n2,5\n", "does not clearly name its columns"),
        ("name\nSmith, John\nDoe, Jane\n", "does not clearly name its columns"),
        ("Weather, daily\nday,rain\n2024-01-01,1\n2024-01-02,2\n", "Set `skipRows`"),
        ("1,Ada\n2,Bo\n", "set header => false"),
        ("a,b,c\n1,2,3,4\n5,6,7,8\n", "does not clearly name its columns"),
        ("id,ID\n1,2\n", "has `id` twice"),
        ("a,b;c\n1,2;3\n", "Say which with `sep`"),
        ("i\0d\0", "Name its encoding"),
    ],
)
def test_what_is_ambiguous_is_refused(head, message):
    with pytest.raises(DataError, match=message):
        layout(head)


def test_known_names_settle_it():
    assert layout("a,b;c\n1,2;3\n", known=["c"]).names == ("a,b", "c")
    assert layout("name\nSmith, John\nDoe, Jane\n", known=["name"]).names == ("name",)
    assert layout("Weather, daily\nday,rain\n2024-01-01,1\n", known=["day", "rain"]).preamble == 2
    assert layout("1,Ada\n", declared=["id", "name"]).preamble == 0
    with pytest.raises(DataError, match="above its header that may be a row: '7,Cy'"):
        layout("7,Cy\nid,name\n1,Ada\n", known=["id", "name"])
    with pytest.raises(DataError, match="none of the expected columns"):
        layout("x,Ada\ny,Bo\n", known=["id", "name"])
    with pytest.raises(DataError, match="no name that is in `schema`"):
        layout("key,label\n1,Ada\n", declared=["id", "name"])
