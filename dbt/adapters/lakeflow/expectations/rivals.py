"""Decide between rows that compete for several keys, as if they had arrived one by one.

A row that one key leaves out must not take another from a later row. So each round keeps the open rows that are the
first of all their keys, and leaves out those that share a key with one of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from dbt.adapters.lakeflow.config.rules import Key
from dbt.adapters.lakeflow.expectations.keys import PREFERRED, Keys, has_key_among, with_later_flagged
from dbt.adapters.lakeflow.sql.quoting import any_holds

# True for a row that is kept, false for one that is left out, and NULL while that is open.
IS_KEPT = "__lakeflow_is_kept"
IS_UNDECIDED = "__lakeflow_is_undecided"
_LOST_IN = "__lakeflow_lost_in"
_STILL_OPEN = "raise_error('The rows changed while their keys were compared. Run the model again.')"


@dataclass(frozen=True)
class Contest:
    """A key that leaves rows out."""

    # That of its rule, and of the column that flags the rows which it leaves out.
    name: str
    flag: str
    key: Key
    # A condition, never NULL, for the rows that it applies to.
    scope: str

    @property
    def group(self) -> str:
        return ", ".join((f"({self.scope})", *self.key.parts))

    def is_held(self, keys: Keys) -> str:
        held = keys.held.get(self.name)
        return f"({self.scope} AND {has_key_among(held, self.key, self.key.parts)})" if held else "false"

    def is_taken(self, order: str) -> str:
        """Return a condition that an earlier row with this key is kept."""
        return f"({self.scope} AND bool_or({IS_KEPT} IS TRUE) OVER (PARTITION BY {self.group} ORDER BY {order}))"


def flagged_in_turn(rows: str, competes: str, contests: Sequence[Contest], keys: Keys) -> str:
    """Add each contest's flag with no rounds, by applying one key after the other.

    That gives the same unless a row wins one key from others, and then loses a later one. With
    `keys.shows_undecided`, IS_UNDECIDED is added for such rows.
    """
    shared: list[str] = []
    undecided = []
    for each in contests:
        if shared:
            undecided.append(f"({each.flag} AND {any_holds(shared)})")
        is_shared = f"{each.flag}_is_shared" if keys.shows_undecided and each is not contests[-1] else None
        rows = with_later_flagged(rows, each.flag, each.name, each.key, f"{competes} AND {each.scope}", keys, is_shared)
        shared += [is_shared] if is_shared else []
        competes += f" AND NOT {each.flag}"
    if not keys.shows_undecided:
        return rows
    return f"SELECT * EXCEPT ({', '.join(shared)}), {any_holds(undecided)} AS {IS_UNDECIDED} FROM ({rows})"


def decided(rows: str, competes: str, contests: Sequence[Contest], keys: Keys) -> str:
    """Add IS_KEPT as `keys.rounds` leave it, PREFERRED, and each contest's flag for the keys that the table holds."""
    order, groups = _order(contests, keys), ", ".join(each.group for each in contests)
    held = ", ".join(f"{each.is_held(keys)} AS {each.flag}" for each in contests)
    rows = f"SELECT *, {held}, {keys.preferred or '0'} AS {PREFERRED} FROM ({rows})"
    # Of rows with all keys in common only one stays open, or two windows might each put another of them first.
    has_key = any_holds(f"({each.scope})" for each in contests)
    is_copy = f"{has_key} AND row_number() OVER (PARTITION BY {competes}, {groups} ORDER BY {order}) > 1"
    is_open = f"{competes} AND NOT {any_holds(each.flag for each in contests)} AND NOT ({is_copy})"
    rows = f"SELECT *, if({is_open}, NULL, false) AS {IS_KEPT} FROM ({rows})"
    is_first = " AND ".join(
        f"(NOT ({each.scope}) OR row_number() OVER (PARTITION BY {IS_KEPT}, {each.group} ORDER BY {order}) = 1)"
        for each in contests
    )
    is_later = any_holds(each.is_taken(order) for each in contests)
    for _ in range(keys.rounds):
        rows = _settled(_settled(rows, is_first, "true"), is_later, "false")
    return rows


def with_losers_flagged(rows: str, competes: str, contests: Sequence[Contest], keys: Keys) -> str:
    """Add each contest's flag. A row that is left out has that of the first contest which it has lost."""
    flags, order = [each.flag for each in contests], _order(contests, keys)
    cases = " ".join(f"WHEN {each.flag} OR {each.is_taken(order)} THEN {n}" for n, each in enumerate(contests))
    lost_in = f"CASE WHEN coalesce({IS_KEPT}, {_STILL_OPEN}) OR NOT ({competes}) THEN -1 {cases} END AS {_LOST_IN}"
    helpers = ", ".join((IS_KEPT, PREFERRED, *flags))
    judged = f"SELECT * EXCEPT ({helpers}), {lost_in} FROM ({decided(rows, competes, contests, keys)})"
    items = ", ".join(f"{_LOST_IN} = {n} AS {flag}" for n, flag in enumerate(flags))
    return f"SELECT * EXCEPT ({_LOST_IN}), {items} FROM ({judged})"


def _order(contests: Sequence[Contest], keys: Keys) -> str:
    return keys.order_for([part for each in contests for part in each.key.parts])


def _settled(rows: str, condition: str, outcome: str) -> str:
    """Give the open rows that meet a condition their outcome."""
    value = f"coalesce({IS_KEPT}, if({condition}, {outcome}, NULL))"
    return f"SELECT * EXCEPT ({IS_KEPT}), {value} AS {IS_KEPT} FROM ({rows})"
