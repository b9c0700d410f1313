"""Random text through everything that scans SQL for the adapter's own forms."""

from contextlib import suppress
from random import Random

import pytest

from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.sql.dialect.hints import with_hints_in_place
from dbt.adapters.lakeflow.sql.extensions.forms import FileCall, find_forms, replace_forms
from dbt.adapters.lakeflow.sql.extensions.watermarks import with_watermark_aliases
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.quoting import identifier, literal
from dbt.adapters.lakeflow.sql.tokens import statements_in
from tests.support.texts import awkward_text

SEEDS = [range(2_000), pytest.param(range(2_000, 200_000), marks=pytest.mark.long)]
FORMS = ("stream(a)", "from stream a", "from read_files('p')", "from t watermark ts delay of interval 1 second")
PIECES = (
    *("select", "select * from", "from", "join", "with", "as", "where", "union all", "a", "b.c", "`d e`", "1", "'f'"),
    *("(", ")", "()", ",", ".", "*", "=", "=>", ";", "'", "`", "--", "/*", "*/", "/*+ g */", "\n", "_metadata"),
    *("stream", "stream(", "read_files(", "read_files('p'", "read_kafka(", "with (", "format => 'csv'"),
    *("watermark", "watermark ts", "delay of", "delay of interval 1 second", *FORMS),
)
# Each has the words of a form where they are something else.
INNOCENT = (
    "select {text} as {name}, stream, t.stream, watermark from t as upstream",
    "select * from {name} join s.stream on f({text}) -- {line}\nwhere stream(x) or read_files(y)",
    "select watermark delay, extract(year from stream) from /* {comment} */ t {name}",
    "select a is distinct from stream, {text} from stream where watermark > delay",
    "with {name} as (select {text} from stream) select * from streams, read_files",
)


def scanned(sql):
    marked = with_watermark_aliases(with_hints_in_place(sql))
    return replace_forms(marked, dict.fromkeys(find_forms(marked), "NEW"))


@pytest.mark.parametrize("seeds", SEEDS, ids=str)
def test_any_text_is_scanned_to_its_end_or_refused_in_words(seeds):
    replaced = 0
    for seed in seeds:
        random = Random(seed)
        sql = "select * from " + " ".join(random.choices(PIECES, k=random.randint(1, 9)))
        with suppress(ConfigError):
            replaced += "NEW" in "".join(map(scanned, statements_in(sql)))
    assert replaced > len(seeds) / 50


@pytest.mark.parametrize("relation", ["()", "stream"])
def test_a_watermark_on_a_relation_with_no_name_is_left_for_spark_to_judge(relation):
    assert f"from {relation} AS" in scanned(f"select * from {relation} watermark ts delay of interval 1 second")


@pytest.mark.parametrize("seeds", SEEDS, ids=str)
def test_sql_without_a_form_is_left_as_it_is(seeds):
    for seed in seeds:
        random = Random(seed)
        text, name, remark = (awkward_text(random, FORMS) for _ in range(3))
        # Spark continues a line comment after a backslash, and nests the other kind.
        line = " ".join(remark.replace("\\", "").splitlines())
        parts = {"text": literal(text), "name": identifier(name), "line": line, "comment": remark.replace("*", "")}
        sql = random.choice(INNOCENT).format(**parts)
        assert (scanned(sql), statements_in(sql)) == (sql, [sql]), seed


@pytest.mark.parametrize("seeds", SEEDS, ids=str)
def test_the_names_and_values_in_a_form_are_read_as_written(seeds):
    for seed in seeds:
        random = Random(seed)
        path, option, value, table = (awkward_text(random, FORMS) for _ in range(4))
        call = FileCall(path, ((option, value),))
        forms = find_forms(f"select * from {call.sql} join stream s.{identifier(table)}")
        assert [form.source for form in forms] == [call, TableName.of("s", table)], seed
