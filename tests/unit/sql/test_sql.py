"""Scanning, parsing and quoting, with no Spark."""

import pytest

from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.sql.extensions.forms import FileCall, find_forms, replace_forms
from dbt.adapters.lakeflow.sql.functions import volatile_part
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood, parse, render
from dbt.adapters.lakeflow.sql.tokens import normalized_tokens, without_terminator


def replaced(sql):
    return " ".join(replace_forms(sql, dict.fromkeys(find_forms(sql), "NEW")).split())


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("select * from stream(a.b)", "select * from ( NEW ) AS `b`"),
        ("select * from STREAM `a`.`b c` x", "select * from ( NEW ) x"),
        ("select * from t, stream a.b where x", "select * from t, ( NEW ) AS `b` where x"),
        ("select * from (stream(b) join t on f(1, 2))", "select * from (( NEW ) AS `b` join t on f(1, 2))"),
        ("with c as (select 1 from stream b) select 2", "with c as (select 1 from ( NEW ) AS `b`) select 2"),
        ("select * from t join stream read_files('p') as f", "select * from t join ( NEW ) as f"),
        ("select * from stream(read_files('p'))", "select * from ( NEW )"),
        (
            "select *, a * 2, _metadata.x from read_files('p')",
            "select * EXCEPT (_metadata), a * 2, _metadata.x from ( NEW )",
        ),
        (
            "select f.* except (a), t.*, _metadata from read_files('p') f, t",
            "select f.* except (_metadata, a), t.*, _metadata from ( NEW ) f, t",
        ),
    ],
)
def test_forms_are_replaced_in_place(sql, expected):
    assert replaced(sql) == expected


@pytest.mark.parametrize(
    "sql",
    [
        "select stream, stream x, 'from stream(x)' from upstream stream -- from stream y",
        "select * from stream",
        "select * from stream where a",
        "select * from stream as s join stream.t on a",
        "select * from db.stream s",
        "select * from `stream` s /* from read_files('x') */",
        "select extract(day from stream) d, a is distinct from stream x from t",
        "select * from t order by a, stream desc",
        "select * from t where a in (1, stream)",
        "select 'never closed from stream(x)",
    ],
)
def test_lookalikes_are_left_alone(sql):
    assert find_forms(sql) == []


def test_file_options_are_read_as_text():
    (form,) = find_forms("""select * from read_files('it''s, here', Format => "csv", header => true, sep => ',')""")
    assert form.source == FileCall("it's, here", (("Format", "csv"), ("header", "true"), ("sep", ",")))


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("select * from read_files(concat('a', 'b'))", "takes a path in quotes"),
        ("select * from read_files('a', header = true)", "takes a path in quotes"),
        ("select * from read_files('a'", "takes a path in quotes"),
        ("select * from stream(t) with (readChangeFeed => true)", "take constant values"),
        ("select * from stream read_files('a') with (header)", "Put its options in the call"),
        ("select * from stream read_kafka(kafka.group.id => 'a')", "goes in backticks"),
        ("select * from stream((select 1))", "over a subquery"),
    ],
)
def test_wrong_or_unbuilt_forms_are_named(sql, message):
    with pytest.raises(ConfigError, match=message):
        find_forms(sql)


@pytest.mark.parametrize(
    "expression",
    [
        r"regexp_extract(a, '\d\\d\u00e9', 1)",
        r"r'\d' 'x'",
        "'it''s'",
        "date_format(a, 'yyyy-MM-dd EEE')",
        "datediff(a, b)",
        "to_date(a)",
        "log(2, a)",
        "trim('x', a)",
        "element_at(a, 1)",
        "split(a, ',', 2)[0]",
        "transform(a, x -> x + 1)",
        "timestampdiff(DAY, a, b)",
        "CAST(a AS DECIMAL(10, 2))",
        "a - interval 5 hours -30 minutes + 2",
        "a - interval '1 2' day to hour",
        "any(a)",
        "a & 1 << 2 >>> b",
        "to_json(struct(a = 10, b))",
        "1.5BD + 2L",
        "date '2024-01-31'",
        "a not rlike 'x'",
        "substring(a from 2 for 1)",
    ],
)
def test_expressions_come_back_as_written(expression):
    assert render(parse(f"select {expression} from t").tree.expressions[0]) == expression


@pytest.mark.parametrize("sql", ["select +a from t", "select a <=> b = c from t", "select * from values 1, 2 as t(a)"])
def test_a_tree_that_would_give_other_sql_is_not_used(sql):
    with pytest.raises(NotUnderstood, match="would change"):
        _ = parse(sql).exact_tree


def test_only_stored_tables_are_rewritten():
    sql = "with a as (select len('\\d') from a), b as (select * from A) select * from b, s.`a` x where k in (from c)"
    rewritten = parse(sql.replace("(from c)", "(select k from c)")).rewrite_tables(lambda t: f"<{t.name}>")
    assert rewritten == (
        "with a as (select len('\\d') from <a>), b as (select * from A) "
        "select * from b, <a> x where k in (select k from <c>)"
    )


@pytest.mark.parametrize(
    ("expression", "found"),
    [
        ("upper(a)", None),
        ("unix_timestamp(a)", None),
        ("'rand()'", None),
        ("unix_timestamp()", "unix_timestamp()"),
        ("RAND()", "rand()"),
        ("current_date", "current_date()"),
        ("mine(a)", "the function mine()"),
        ("s.upper(a)", "the function upper()"),
    ],
)
def test_volatile_parts_are_found(expression, found):
    sql = f"select {expression} from t"
    assert volatile_part(sql, parse(sql).tree, lambda: {"upper", "unix_timestamp"}) == found


def test_comments_layout_and_a_final_semicolon_do_not_count():
    assert normalized_tokens(without_terminator("select  a -- why\nfrom t; -- end")) == normalized_tokens(
        "select a from t"
    )
    assert normalized_tokens("select 'a  b'") != normalized_tokens("select 'a b'")
