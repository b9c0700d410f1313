"""The SQL that evaluates every rule on each row, once, and gives the row its action.

The queries that these functions take have been through `casts.typed`.
"""

from collections.abc import Mapping, Sequence

from dbt.adapters.lakeflow.checkpoint.outbox import ACTION, KEPT
from dbt.adapters.lakeflow.config.options import ACTIONS
from dbt.adapters.lakeflow.config.rules import Rule
from dbt.adapters.lakeflow.expectations.casts import raw_name, raw_names, without_raw
from dbt.adapters.lakeflow.expectations.keys import DEDUPLICATION, Keys, in_scope, with_later_flagged
from dbt.adapters.lakeflow.expectations.rivals import (
    IS_KEPT,
    IS_UNDECIDED,
    Contest,
    decided,
    flagged_in_turn,
    with_losers_flagged,
)
from dbt.adapters.lakeflow.sql.quoting import any_holds, identifier, identifiers, literal, subquery

# The names of the rules that a row breaks; NULL if there are none.
BROKEN = "__lakeflow_broken"
LATE, DUPLICATE, UNDECIDED = "late", "duplicate", "undecided"
_IS_DUPLICATE = "__lakeflow_is_duplicate"


def violation(rule: Rule, exempt: str | None = None, is_cast: bool = True) -> str:
    """Return a condition, never NULL, for the rows that break a rule. Rows outside its scope are not evaluated."""
    condition = rule.condition
    if rule.cast and is_cast:
        condition = f"{identifier(raw_name(rule.cast.column))} IS NULL OR {identifier(rule.cast.column)} IS NOT NULL"
    skips = f"WHEN {exempt} THEN false " if exempt else ""
    if rule.where:
        keeps_raw = rule.cast and is_cast and rule.action == "quarantine"
        outside = f"if({condition}, false, raise_error({literal(_lost_outside_scope(rule))}))" if keeps_raw else "false"
        skips += f"WHEN {subquery(rule.where)} IS NOT TRUE THEN {outside} "
    return f"CASE {skips}WHEN {subquery(condition)} IS TRUE THEN false ELSE true END"


def _lost_outside_scope(rule: Rule) -> str:
    return (
        f"A row outside the `where` of the rule {rule} has a value that does not fit, which would be stored as NULL. "
        "Remove `where` to quarantine such rows too, or give them NULL in the query."
    )


def with_actions(
    query: str, rules: Sequence[Rule], exemptions: Mapping[str, str], late: str | None = None, keys: Keys | None = None
) -> str:
    """Return the query's rows, with BROKEN and the action of the strictest broken rule.

    A row that the rules let through is left out if it meets the condition `late`.
    """
    keys = keys or Keys()
    flags = _flags(rules)
    cases = f"WHEN {IS_UNDECIDED} THEN {literal(UNDECIDED)} " if keys.shows_undecided else ""
    cases += "".join(
        f"WHEN {flag} THEN {literal(action)} "
        for action in reversed(ACTIONS[1:])
        for flag, rule in flags.items()
        if rule.action == action
    )
    cases += f"WHEN {_IS_DUPLICATE} THEN {literal(DUPLICATE)} " if keys.deduplicate_by else ""
    cases += f"WHEN {late} THEN {literal(LATE)} " if late else ""
    strictest = f"CASE {cases}ELSE {literal(KEPT)} END" if cases else literal(KEPT)
    if not (rules or keys.deduplicate_by):
        return f"SELECT *, CAST(NULL AS array<string>) AS {BROKEN}, {strictest} AS {ACTION} FROM {subquery(query)}"

    # array_compact would stop Spark from generating code for the whole stage.
    listed = ", ".join(f"if({flag}, {literal(rule.name)}, '')" for flag, rule in flags.items())
    names = f"array_remove(array({listed or literal('')}), '')"
    raw = raw_names(rules)
    causes = [*flags, *([_IS_DUPLICATE] if keys.deduplicate_by else [])]
    items = [f"if({any_holds(causes)}, {name}, NULL) AS {name}" for name in map(identifier, raw)]
    items += [f"if({any_holds(flags)}, {names}, NULL) AS {BROKEN}", f"{strictest} AS {ACTION}"]
    flagged = _flagged(query, flags, exemptions, keys)
    helpers = [*causes, *raw, *([IS_UNDECIDED] if keys.shows_undecided else [])]
    return f"SELECT * EXCEPT ({identifiers(helpers)}), {', '.join(items)} FROM ({flagged})"


def undecided(query: str, rules: Sequence[Rule], keys: Keys) -> str:
    """Return a query for the rows that are neither kept nor left out after `keys.rounds`."""
    flags = _flags(rules)
    rows, left_out = _with_flags_of_rows(query, flags, {})
    judged = decided(rows, f"NOT {any_holds(left_out)}", _contests(flags, keys), keys)
    return f"SELECT 1 FROM ({judged}) WHERE {IS_KEPT} IS NULL"


def _flags(rules: Sequence[Rule]) -> dict[str, Rule]:
    return {f"__lakeflow_breaks_{number}": rule for number, rule in enumerate(rules)}


def _flagged(query: str, flags: Mapping[str, Rule], exemptions: Mapping[str, str], keys: Keys) -> str:
    """Add a flag for each rule. A row that is left out anyway takes no key from another."""
    rows, left_out = _with_flags_of_rows(query, flags, exemptions)
    contests = _contests(flags, keys)
    with_contest_flags = with_losers_flagged if keys.rounds else flagged_in_turn
    rows = with_contest_flags(rows, f"NOT {any_holds(left_out)}", contests, keys)
    left_out += [each.flag for each in contests]
    for flag, rule in flags.items():
        if rule.key and not rule.removes_rows:
            competes = f"NOT {any_holds(left_out)} AND {in_scope(rule.key, rule.where)}"
            rows = with_later_flagged(rows, flag, rule.name, rule.key, competes, keys)
    return rows


def _with_flags_of_rows(query: str, flags: Mapping[str, Rule], exemptions: Mapping[str, str]) -> tuple[str, list[str]]:
    """Add the flags of the rules that have no key. Also name those that leave a row out."""
    of_rows = {flag: rule for flag, rule in flags.items() if rule.key is None}
    results = (f"{violation(rule, exemptions.get(rule.name))} AS {flag}" for flag, rule in of_rows.items())
    left_out = [flag for flag, rule in of_rows.items() if rule.removes_rows]
    return f"SELECT {', '.join(('*', *results))} FROM {subquery(query)}", left_out


def _contests(flags: Mapping[str, Rule], keys: Keys) -> list[Contest]:
    first = [Contest(DEDUPLICATION, _IS_DUPLICATE, keys.deduplicate_by, "true")] if keys.deduplicate_by else []
    return first + [
        Contest(rule.name, flag, rule.key, in_scope(rule.key, rule.where))
        for flag, rule in flags.items()
        if rule.key and rule.removes_rows
    ]


def helper_columns(rules: Sequence[Rule]) -> tuple[str, ...]:
    """Name the columns that `with_actions` adds after the user's."""
    return (*raw_names(rules), BROKEN, ACTION)


def passing(query: str, rules: Sequence[Rule]) -> str:
    """Return a query for the rows that are kept, as a plain filter."""
    tests = [f"NOT {violation(rule)}" for rule in rules if rule.action != "warn"]
    return without_raw(f"SELECT * FROM {subquery(query)} WHERE {' AND '.join(tests)}" if tests else query, rules)


def kept_of(evaluated_query: str, rules: Sequence[Rule]) -> str:
    helpers = identifiers(helper_columns(rules))
    return f"SELECT * EXCEPT ({helpers}) FROM {subquery(evaluated_query)} WHERE {ACTION} = {literal(KEPT)}"


def breaks(rule: Rule) -> str:
    return f"array_contains({BROKEN}, {literal(rule.name)})"


def counts_query(rows: str, rules: Sequence[Rule], weight: str = "1", total: str | None = None) -> str:
    """Return a query that counts all rows; those of each action; warned ones; and each rule's violations."""
    tests = [f"{ACTION} = {literal(action)}" for action in ("drop", "quarantine", LATE, DUPLICATE)]
    tests += [f"{ACTION} = {literal(KEPT)} AND {BROKEN} IS NOT NULL", *map(breaks, rules)]
    sums = [f"coalesce(sum(if({test}, {weight}, 0)), 0)" for test in ("true", *tests)]
    return f"SELECT {', '.join([total or sums[0], *sums[1:]])} FROM {rows}"
