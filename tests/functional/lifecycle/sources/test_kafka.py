"""`stream read_kafka`, against a real broker."""

import json
import subprocess
import time

import pytest

from tests.support.faults import Crash, crash_at_every_write, intercept
from tests.support.project import DBT, model
from tests.support.servers.broker import PASSWORD, Broker, login

VALUE = "cast(cast(value as string) as int)"
LATEST = "startingOffsets => 'latest'"


# One process runs them all, as they share a fixture that is slow to set up.
pytestmark = pytest.mark.xdist_group("kafka")


@pytest.fixture(scope="module")
def broker(tmp_path_factory, engine, request):
    if request.config.getoption("method") not in (None, "session"):
        engine.config.provide_kafka(print)
    running = Broker(tmp_path_factory.mktemp("kafka"))
    running.start()
    yield running
    running.stop()


def reading(servers, topic, options=""):
    return f"read_kafka(bootstrapServers => '{servers}', subscribe => '{topic}'{options and ', '}{options})"


def numbers(broker, topic, options=""):
    return model("streaming_table", f"select {VALUE} as n from stream {reading(broker.servers, topic, options)}")


def test_records_arrive_once_across_a_crash_a_restart_and_a_new_partition(project, broker, monkeypatch, documented):
    def send(partition, *numbers):
        broker.send("orders", partition, *(json.dumps({"id": n % 3, "status": f"s{n}", "lsn": n}) for n in numbers))

    broker.create("orders", 2)
    send(0, 1, 2, 3)
    sql = documented("streaming.md", "kafka").replace("broker:9092", broker.servers)
    project.models(
        raw=model("streaming_table", sql.replace("'orders'", "'orders', maxOffsetsPerTrigger => 2")),
        latest=model("apply_changes", sql, keys="id", sequence_by="lsn", column_list=["id", "status"]),
    )
    assert project.run()["raw"].message == "OK full: first build, +3 rows in 2 steps"

    send(1, 4, 5, 6)
    crash = Crash()
    intercept(monkeypatch, crash)
    crash.arm(1)
    project.run(ok=False)
    crash.arm(None)
    broker.stop()
    broker.start()
    broker.grow("orders", 3)
    send(2, 7)
    assert project.run().refresh("latest") == "incremental"
    assert project.rows("raw", "lsn, partition, offset") == [(n + 1, n // 3, n % 3) for n in range(7)]
    assert project.rows("latest") == [(0, "s6"), (1, "s7"), (2, "s5")]

    send(0, 8, 9)
    broker.expire("orders", 0, before=4)
    assert "Records of orders were removed" in project.run("-s", "raw", ok=False).error("raw")
    assert "records of orders-0 that Kafka no longer has" in project.run("-s", "raw", "-f", ok=False).error("raw")


@pytest.mark.essential
def test_python_streams_a_topic_and_status_counts_the_records_that_wait(new_project, broker):
    project = new_project("session")
    broker.create("counted", 2)
    broker.send("counted", 0, 1, 2)
    project.python_models(
        raw=f"""dbt.config(materialized="streaming_table")
records = dbt.stream(dbt.read_kafka(bootstrapServers="{broker.servers}", subscribe="counted"))
return records.selectExpr("{VALUE} as n")"""
    )
    project.run()
    broker.send("counted", 0, 3)
    broker.send("counted", 1, 4, 5)
    (status,) = json.loads(project.command("status", "--format", "json"))["models"]
    assert [(each["count"], each["unit"]) for each in status["waiting"]] == [(3, "record")]
    assert 0 <= status["lag_seconds"] < 600
    assert project.run().refresh("raw") == "incremental"
    assert project.rows("raw") == [(n,) for n in range(1, 6)]


@pytest.mark.through_dbt
def test_a_password_and_tls_reach_the_broker_and_no_log(project, broker):
    broker.create("secret", 1)
    broker.send("secret", 0, 1)
    security = {"kafka.security.protocol": "SASL_SSL", "kafka.sasl.mechanism": "PLAIN"}
    security |= {"kafka.ssl.truststore.location": str(broker.keystore), "kafka.ssl.truststore.password": "for-tls"}
    project.use(kafka_options={broker.secure_servers: security | {"kafka.sasl.jaas.config": login(PASSWORD)}})
    wrong = f"`kafka.sasl.jaas.config` => '{login('n0t-this-one')}'"
    project.models(
        **{
            name: model(
                "streaming_table", f"select {VALUE} as n from stream {reading(broker.secure_servers, 'secret', more)}"
            )
            for name, more in {"right": "", "wrong": wrong}.items()
        }
    )
    outcome = project.run("--debug", ok=False)
    assert project.rows("right") == [(1,)]
    assert "Authentication failed" in outcome.error("wrong")
    stored = project.sql("describe history $s.right") + project.sql("select * from $s__lakeflow.event_log")
    logged = f"{outcome.output}{stored}{(project.folder / 'logs/dbt.log').read_text()}"
    artifacts = b"".join(path.read_bytes() for path in (project.folder / "target").rglob("*.*") if path.is_file())
    assert "kafka.sasl.jaas.config" in logged and "n0t-this-one" not in logged
    for secret in ("0nly-for-kafka", "for-tls"):
        assert secret not in logged and secret.encode() not in artifacts


@pytest.mark.long
def test_where_a_stream_starts_and_what_it_says_of_a_wrong_call(project, broker):
    broker.create("starts", 3)
    broker.send("starts", 0, 1, 2)
    moment = time.time_ns() // 1_000_000 + 1
    broker.send("starts", 1, 3)
    options = {
        "newest": "startingOffsets => 'latest'",
        "chosen": """startingOffsets => '{"starts": {"0": 1, "1": -1}}'""",
        "timed": f"startingTimestamp => {moment}",
        "lenient": "failOnDataLoss => false",
    }
    project.models(**{name: numbers(broker, "starts", each) for name, each in options.items()})
    project.models(
        total=model("streaming_table", f"select sum({VALUE}) as n from stream {reading(broker.servers, 'starts')}"),
        whole=model("table", f"select {VALUE} as n from {reading(broker.servers, 'starts')}"),
        absent=numbers(broker, "absent"),
        misspelt=numbers(broker, "starts", "startingOffset => 'latest'"),
    )
    first = project.run(ok=False)
    assert "has no topic absent" in first.error("absent") and "Did you mean 'startingOffsets'" in first.error(
        "misspelt"
    )
    broker.send("starts", 2, 4)
    project.run("--exclude", "absent", "misspelt")
    found = {name: [n for (n,) in project.rows(name)] for name in (*options, "total", "whole")}
    everything = [1, 2, 3, 4]
    assert found == {
        "newest": [4],
        "chosen": [2, 4],
        "timed": [3, 4],
        "lenient": everything,
        "total": [10],
        "whole": everything,
    }

    broker.send("starts", 0, 5, 6)
    broker.expire("starts", 0, before=3)
    assert "may have been removed" in project.run("-s", "lenient").output
    assert project.rows("lenient")[-2:] == [(4,), (6,)]


@pytest.mark.long
def test_offsets_survive_a_crash_at_each_write(project, broker, monkeypatch):
    broker.create("crashes", 1)
    stream = f"stream {reading(broker.servers, 'crashes')}"
    project.models(
        plain=numbers(broker, "crashes"), once=model("streaming_table", f"select distinct {VALUE} as n from {stream}")
    )
    project.run()
    sent = []

    def send():
        sent.extend([len(sent), 0])
        broker.send("crashes", 0, *sent[-2:])

    def check(names):
        for name in names:
            assert [n for (n,) in project.rows(name)] == sorted(sent if name == "plain" else set(sent))

    crashes = crash_at_every_write(project, ["plain", "once"], monkeypatch, send, check)
    assert {name: len(statements) for name, statements in crashes.items()} == {"plain": 1, "once": 4}


@pytest.mark.long
def test_a_killed_process_loses_and_repeats_no_record(thrift_project, project, broker):
    broker.create("killed", 2)
    for partition in range(2):
        broker.send("killed", partition, *range(partition, 40, 2))
    # The test's server gets the connector from a session of its engine.
    project.dbt("show", "--inline", f"select 1 from {reading(broker.servers, 'killed')}")
    thrift_project.models(stepped=numbers(broker, "killed", "maxOffsetsPerTrigger => 4"))
    with subprocess.Popen([DBT, "run"], cwd=thrift_project.folder, stdout=subprocess.PIPE, text=True) as running:
        assert any("Step 3" in line for line in running.stdout)
        time.sleep(0.5)
        running.kill()
    assert len(thrift_project.rows("stepped")) < 40
    thrift_project.run()
    assert thrift_project.rows("stepped") == [(n,) for n in range(40)]


def test_markers_compaction_and_a_topic_that_was_made_anew_are_told_from_losses(project, broker):
    for topic in ("paid", "anew", "trimmed"):
        broker.create(topic, 1)
    broker.send_in_a_transaction("paid", 1, 2)
    broker.send("anew", 0, 1, 2)
    broker.send("trimmed", 0, 1, 2)
    broker.expire("trimmed", 0, before=2)
    project.models(**{topic: numbers(broker, topic) for topic in ("paid", "anew", "trimmed")})
    project.run()

    # The commit's marker has the offset 2.
    broker.expire("paid", 0, before=3)
    broker.send_in_a_transaction("paid", 3)
    broker.remake("anew")
    broker.send("anew", 0, 7, 8, 9)
    broker.send("trimmed", 0, 3, 4)
    broker.expire("trimmed", 0, before=3)
    outcome = project.run(ok=False)
    assert project.rows("paid") == [(1,), (2,), (3,)]
    assert "so its topic was made anew" in outcome.error("anew")
    assert "Records of trimmed were removed" in outcome.error("trimmed")

    assert "reads 3 records" in project.command("reset", "-s", "anew", "--to", "earliest", "--yes")
    project.run("-s", "anew")
    assert project.rows("anew") == [(1,), (2,), (7,), (8,), (9,)]
    assert "before it was reset" in project.run("-s", "anew", "--full-refresh", ok=False).error("anew")
    assert "finds 3 rows as they should be" in project.command("restate", "-s", "anew", "--where", "n > 6", "--yes")


@pytest.mark.long
def test_a_full_refresh_stops_once_kafka_has_compacted_what_was_read(project, broker):
    broker.create("compacted", 1)
    broker.send("compacted", 0, 1, key=b"first")
    broker.send("compacted", 0, 2, 3, key=b"second")
    project.models(kept=numbers(broker, "compacted", "failOnDataLoss => false"))
    project.run()
    project.run("--full-refresh")
    broker.compact("compacted", without_offset=1)
    assert "records of compacted-0 that Kafka no longer has" in project.run("-f", ok=False).error("kept")


def test_an_adopted_table_gets_every_record_from_its_adoption_on(project, broker):
    broker.create("adopted", 1)
    broker.send("adopted", 0, 1)
    project.source("taken", "n int", "1")
    sql = f"select {VALUE} as n from stream {reading(broker.servers, 'adopted', LATEST)}"
    project.models(taken=model("streaming_table", sql, adopt_existing=True))
    project.run()
    broker.send("adopted", 0, 2)
    project.run()
    assert project.rows("taken") == [(1,), (2,)]


@pytest.mark.long
def test_a_start_at_a_partitions_end_and_a_deleted_topic(project, broker):
    for topic in ("pair_a", "pair_b"):
        broker.create(topic, 1)
        broker.send(topic, 0, 1)
    both = f"bootstrapServers => '{broker.servers}', subscribePattern => 'pair_.', failOnDataLoss => false"
    project.models(
        recent=numbers(broker, "pair_a", """startingOffsets => '{"pair_a": {"0": -1}}'"""),
        both=model("streaming_table", f"select {VALUE} as n from stream read_kafka({both})"),
    )
    project.run()
    broker.delete("pair_b")
    broker.send("pair_a", 0, 2)
    project.run()
    assert "would lose the records that it has read" in project.run("-f", "-s", "recent", ok=False).error("recent")
    assert (project.rows("recent"), project.rows("both")) == ([(2,)], [(1,), (1,), (2,)])
