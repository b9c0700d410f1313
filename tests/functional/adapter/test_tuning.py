"""Hints, salts and Spark settings for one model."""

import pytest

from tests.support.project import expect, model, view
from tests.support.scans import Scans

# Spark would never pick this for a join on equal keys.
HINT, PLANNED = "/*+ SHUFFLE_REPLICATE_NL(names) */", "CartesianProduct"


def test_a_hint_reaches_the_plan_through_every_rewrite(project, engine):
    project.source("rows", "id int, ts timestamp", "1, now()")
    project.source("names", "id int, name string", "1, 'a'", "2, 'b'")
    joined = f"select r.id, {HINT} name from {{}} r join $s.names on r.id = names.id"
    counted = f"select name, {HINT} count(*) n from {{}} r join $s.names on r.id = names.id group by name"
    marked = "stream($s.rows) watermark ts delay of interval 1 minute as"
    models = {
        "plain": model("table", joined.format("$s.rows")),
        "streamed": model("streaming_table", joined.format("stream($s.rows)")),
        "judged": model("streaming_table", joined.format("stream($s.rows)")),
        "windowed": model("streaming_table", counted.format(marked) + ", window(ts, '1 minute')"),
        "changes": model("apply_changes", joined.format("stream($s.rows)"), keys="id", sequence_by="name"),
        "groups_view": view(counted.format("$s.rows"), refresh_policy="incremental"),
    }
    models["unhinted"] = models["plain"].replace(HINT, "")
    # A model's name in its join condition tells its plans from the others.
    project.models(
        **{name: sql.replace("names.id", f"names.id and name <> '<{name}>'") for name, sql in models.items()}
    )
    project.rules(judged=[expect("known", "id > 0", "drop")])
    scans = Scans(engine.session)
    project.run()
    hinted = "".join(plan for plan in scans.plans() if PLANNED in plan)
    assert {name for name in models if f"<{name}>" not in hinted} == {"unhinted"}

    project.insert("rows", "2, now()")
    assert project.run("-s", "groups_view").refresh("groups_view") == "incremental"
    assert "SHUFFLE_REPLICATE_NL(names), BROADCAST(" in (project.folder / "logs/dbt.log").read_text()


@pytest.mark.long
def test_a_salted_join_gives_the_plain_one_and_stays_incremental(project, documented):
    project.source("order_rows", "id int, customer_id int", *(f"{n}, {n % 9 // 8}" for n in range(50)))
    project.source("customer_rows", "id int, name string", "0, 'hot'", "1, 'cold'")
    project.models(
        orders="select * from $s.order_rows",
        customers="select * from $s.customer_rows",
        salted=view(documented("tuning.md", "salt"), refresh_policy="incremental"),
    )
    project.run()
    project.insert("order_rows", "50, 0")
    assert project.run("-s", "salted").refresh("salted") == "incremental"
    project.assert_equals_query("salted", "select o.*, name from $s.orders o join $s.customers c on customer_id = c.id")


def test_spark_settings_apply_to_their_model_alone(any_project):
    project, zone = any_project, "select current_timezone() as zone"
    tokyo = {"spark.sql.session.timeZone": "Asia/Tokyo"}
    project.models(
        ours=view(zone, spark_conf=tokyo),
        theirs=model("table", zone, spark_conf=tokyo),
        after=model("table", zone + "\n-- depends_on: {{ ref('ours') }} {{ ref('theirs') }}"),
        guard=view(zone, spark_conf={"spark.databricks.delta.write.txnVersion": 1}),
    )
    assert "cannot set" in project.run("--threads", "1", ok=False).error("guard")
    assert [project.rows(name) for name in ("ours", "theirs", "after")] == [[("Asia/Tokyo",)]] * 2 + [[("UTC",)]]
