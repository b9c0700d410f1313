"""`dbt-lakeflow replay`: the way back from a quarantine."""

from decimal import Decimal

import pytest

from dbt.adapters.lakeflow.errors import EngineError
from tests.support.faults import intercept, is_write
from tests.support.project import expect, expect_type, model, view

STREAM = "select * from stream($s.rows)"
LABELLED = "id, amount, array_join(_failed_expectations, ' ')"


@pytest.mark.essential
def test_repaired_rows_move_once_and_reach_models_downstream(project):
    project.source("rows", "id int, amount string, lsn int", "1, '5', 5", "1, 'x', 2", "2, '-1', 1", "2, '-1', 1")
    project.insert("rows", "3, 'y', 1", "4, '500', 1")
    project.models(
        orders=model("streaming_table", STREAM),
        history=model("apply_changes", STREAM, keys="id", sequence_by="lsn", stored_as_scd_type=2),
        total=view("select sum(amount) as total from {{ ref('orders') }}"),
        held=view("select count(*) as held from {{ quarantine_of(ref('orders')) }}"),
    )

    def rules(limit):
        project.rules(
            **{
                name: [
                    expect_type(f"{name[0]}_typed", "amount", "decimal(5,1)", "quarantine"),
                    expect(f"{name[0]}_within", f"amount between 0 and {limit}", "quarantine"),
                ]
                for name in ("orders", "history")
            }
        )

    rules(100)
    project.run()
    for name in ("orders", "history"):
        project.sql(f"update $s.{name}__quarantine set amount = if(id = 1, '7.5', '-2') where id in (1, 3)")
    rules(1000)
    told = project.command("replay")
    assert "orders [streaming_table] replayed: 2 moved from quarantine, 3 left" in told
    assert "history [apply_changes] replayed: 2 moved from quarantine, 3 left" in told
    assert "orders [streaming_table] no_op: 0 moved from quarantine, 3 left" in project.command(
        "replay", "-s", "orders"
    )
    assert project.rows("orders") == [(1, 5, 5), (1, Decimal("7.5"), 2), (4, 500, 1)]
    assert project.rows("history", "id, amount, __START_AT, __END_AT") == [
        *((1, 5, 5, None), (1, Decimal("7.5"), 2, 5), (4, 500, 1, None))
    ]
    assert project.rows("orders__quarantine", LABELLED) == [*[(2, "-1", "o_within")] * 2, (3, "-2", "o_within")]
    assert project.rows("history__quarantine", "id") == [(2,), (2,), (3,)]

    after = project.run()
    assert [after.refresh(name) for name in ("orders", "history", "total", "held")] == [
        *["no_op"] * 2,
        *["incremental"] * 2,
    ]
    assert (project.rows("total"), project.rows("held")) == ([(Decimal("512.5"),)], [(3,)])
    assert "would lose the repairs" in project.run("-s", "orders", "--full-refresh", ok=False).error("orders")


@pytest.mark.parametrize(
    ("kind", "moments"),
    [
        ("streaming_table", [("INSERT", "after")]),
        *(
            pytest.param(
                kind, [(n, when) for n in range(1, writes + 1) for when in ("before", "after")], marks=pytest.mark.long
            )
            for kind, writes in (("streaming_table", 4), ("apply_changes", 5))
        ),
    ],
)
def test_a_replay_that_is_killed_moves_each_row_once(project, monkeypatch, kind, moments):
    project.source("rows", "id int, amount int")
    project.models(
        orders=model(kind, STREAM, **({"keys": "id", "sequence_by": "amount"} if kind == "apply_changes" else {}))
    )
    project.rules(orders=[expect("positive", "amount > 0", "quarantine")])
    project.insert("rows", *(f"{id_}, -1" for id_ in range(len(moments) + 1)))
    project.run()
    state = {"at": None}

    def kill(_, sql, send):
        if state["at"] and is_write(sql) and not sql.startswith("ALTER"):
            state["writes"] += 1
            if not state["dead"] and (state["at"][0] == state["writes"] or sql.startswith(str(state["at"][0]))):
                state["dead"] = True
                if state["at"][1] == "after":
                    send()
        if state["at"] and state["dead"]:
            raise EngineError("Killed on purpose.")
        return send()

    intercept(monkeypatch, kill)
    for id_, moment in enumerate(moments):
        project.sql(f"update $s.orders__quarantine set amount = 1 where id = {id_}")
        state.update(at=moment, writes=0, dead=False)
        assert "Killed on purpose" in project.command("replay", exits=2)
        state["at"] = None
        # The row may have been moved already, and this must not make it a new one.
        project.sql(f"update $s.orders__quarantine set amount = 2 where id = {id_}")
        project.command("replay")
        assert project.rows("orders", "id") == [(moved,) for moved in range(id_ + 1)], moment
        assert project.rows("orders__quarantine", "id") == [(left,) for left in range(id_ + 1, len(moments) + 1)]


@pytest.mark.long
def test_a_quarantine_follows_the_columns_and_types_of_its_model(project):
    project.source("rows", "id int, amount int", "1, -1")
    project.models(orders=model("streaming_table", STREAM), whole=model("table", "select * from $s.rows"))
    positive, typed = (
        expect("positive", "amount > 0", "quarantine"),
        expect_type("typed", "amount", "int", "quarantine"),
    )
    project.rules(orders=[positive], whole=[expect("w", "amount > 0", "quarantine")])
    project.run()
    assert "whole [table] skipped: its quarantine holds the rows that fail now" in project.command("replay")

    project.rules(orders=[positive, typed])
    project.sql("alter table $s.rows add column note string")
    project.insert("rows", "2, 2, 'new'")
    project.run()
    assert project.rows("orders__quarantine", "id, amount, note") == [(1, "-1", None)]
    assert project.rows("whole__quarantine") == []

    project.rules(orders=[positive])
    project.insert("rows", "3, -3, 'newer'")
    project.run("-s", "orders")
    project.sql("update $s.orders__quarantine set amount = if(id = 1, 'one', '3')")
    project.command("replay")
    assert project.rows("orders") == [(2, 2, "new"), (3, 3, "newer")]
    assert project.rows("orders__quarantine", LABELLED) == [(1, "one", "positive type_of_amount")]


@pytest.mark.long
def test_a_value_that_was_cast_comes_back_as_it_was(project):
    project.source("rows", "n double, at bigint, tags array<string>, ok boolean", "12.0, 86400, array('1'), false")
    project.models(orders=model("streaming_table", STREAM))
    types = {"n": "int", "at": "timestamp", "tags": "array<int>"}
    project.rules(orders=[expect("ok", "ok", "quarantine"), *(expect_type(c, c, t, "warn") for c, t in types.items())])
    project.run()
    project.sql("update $s.orders__quarantine set ok = true")
    project.command("replay")
    assert project.rows("orders", "n, unix_seconds(at), tags[0]") == [(12, 86400, 1)]
