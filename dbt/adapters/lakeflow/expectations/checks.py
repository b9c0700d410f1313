"""Check the table as a commit would leave it, before that commit, so that no reader sees a state which fails."""

from collections.abc import Sequence

from sqlglot import exp

from dbt.adapters.lakeflow.config.rules import Rule
from dbt.adapters.lakeflow.errors import ConfigError, DataError, SparkError
from dbt.adapters.lakeflow.expectations.held_keys import among_new, stored_rows
from dbt.adapters.lakeflow.expectations.keys import key_names, keys_of
from dbt.adapters.lakeflow.ivm.identity import same_rows
from dbt.adapters.lakeflow.ivm.plan import WEIGHT, Changes
from dbt.adapters.lakeflow.ivm.rows import copies_of, netted
from dbt.adapters.lakeflow.sql.functions import aggregate_calls, counts_rows
from dbt.adapters.lakeflow.sql.names import Column, conformed_items
from dbt.adapters.lakeflow.sql.parsing import parse, render
from dbt.adapters.lakeflow.sql.quoting import identifier, identifiers, row_as_json, subquery
from dbt.adapters.lakeflow.sql.tokens import names_in
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.transaction import Transaction

_OF_A_STEP = " This is one step of a backlog, and each step is checked. If the whole would pass, raise its rate limit."


def check_table(transaction: Transaction, rows: str, arriving: str | None = None) -> None:
    """Run the model's checks on a query for all the table's next rows, and stop the update if one says so.

    Only the keys of the `arriving` rows can have come to repeat.
    """
    context, transaction.checks = transaction.context, {}
    for rule in context.model.checks:
        try:
            query = _repeats(context, rule, rows, arriving) if rule.key else breach_query(rule, subquery(rows))
            context.spark.columns_of(query)
        except SparkError as error:
            if not error.is_of_the_sql:
                raise
            raise ConfigError(f"The rule {rule} is not valid: {error.summary}") from None
        count, example = context.spark.row(f"SELECT coalesce(sum(violations), 0), min(found) FROM ({query})")
        transaction.checks[rule.name] = count
        fact = f"The table {'would break' if rule.action == 'fail' else 'breaks'} the rule {rule}."
        if count and rule.action == "fail":
            of_a_step = _OF_A_STEP if transaction.has_backlog else ""
            raise DataError(
                f"{fact} Nothing was written.\nIt would have: {example}\n",
                f"Correct the input, or set the rule's on_violation to warn.{of_a_step}",
                summary=f"{fact} Nothing was written.",
            )
        if count:
            context.warn(fact)


def check_appended(transaction: Transaction, rows: str, own: Sequence[Column], columns: Sequence[Column]) -> None:
    """Check the stored rows together with new ones, which have their `own` columns. All are to get `columns`."""
    if transaction.context.model.checks:
        new = f"SELECT {conformed_items(columns, own)} FROM {subquery(rows)}"
        check_table(transaction, f"{stored_rows(transaction.context, columns)}\nUNION ALL\n{new}")


def check_changed(transaction: Transaction, change: str, columns: Sequence[Column]) -> None:
    """Check the stored rows with a change, whose rows have `columns` and a weight. It must be the same each time."""
    context = transaction.context
    if not context.model.checks:
        return
    # The fewer the columns, the less is read and shuffled.
    words = set().union(*(names_in(f"{rule.condition}\n{rule.where or ''}") for rule in context.model.checks))
    has_star = any(_names_all_columns(rule.condition) for rule in context.model.checks if rule.key is None)
    used = [column for column in columns if has_star or column.name.lower() in words] or columns[:1]
    listed = identifiers(column.name for column in used)
    named = f"SELECT {listed}, {WEIGHT} FROM ({change}) AS changed({identifiers(c.name for c in columns)}, {WEIGHT})"
    net = netted(Changes(named), used)
    check_table(transaction, stored_rows_after(context, net, used), copies_of(net, 1))


def stored_rows_after(context: Context, net: str, columns: Sequence[Column]) -> str:
    """Return a query for the table's rows as a netted change would leave them."""
    gone = f"SELECT * FROM ({net}) WHERE {WEIGHT} < 0"
    stored, is_same = stored_rows(context, columns), same_rows(columns, "stored", "gone")
    met = f"SELECT * FROM ({stored}) AS stored LEFT SEMI JOIN ({gone}) AS gone ON {is_same}"
    others = f"SELECT * FROM ({stored}) AS stored LEFT ANTI JOIN ({gone}) AS gone ON {is_same}"
    after = netted(Changes(f"SELECT *, 1 FROM ({met}) UNION ALL {net}"), columns)
    return f"{others}\nUNION ALL\n{copies_of(after, 1)}"


def breach_query(rule: Rule, relation: str) -> str:
    """Return a query with one row if a relation breaks a rule that aggregates. It shows the aggregates' values."""
    calls = dict.fromkeys(map(render, aggregate_calls(parse(f"SELECT {subquery(rule.condition)}").tree.selects[0])))
    shown = row_as_json(", ".join(f"{call} AS {identifier(call)}" for call in calls))
    rows = f"{relation} WHERE {subquery(rule.where)}" if rule.where else relation
    results = f"SELECT {subquery(rule.condition)} AS holds, {shown} AS found FROM {rows}"
    return f"SELECT 1 AS violations, found FROM ({results}) WHERE holds IS NOT TRUE"


def _names_all_columns(condition: str) -> bool:
    return not all(map(counts_rows, parse(f"SELECT {subquery(condition)}").tree.find_all(exp.Star)))


def _repeats(context: Context, rule: Rule, rows: str, arriving: str | None) -> str:
    assert rule.key is not None
    key, names = rule.key, key_names(rule.key)
    keys = keys_of(rows, key, rule.where)
    touched = among_new(context, keys, keys_of(arriving, key, rule.where), key) if arriving else keys
    shown = ", ".join(f"{name} AS {identifier(part)}" for name, part in zip(names, key.parts, strict=True))
    return (
        f"SELECT count(*) - 1 AS violations, {row_as_json(f'{shown}, count(*) AS `rows`')} AS found "
        f"FROM ({touched}) GROUP BY {', '.join(names)} HAVING count(*) > 1"
    )
