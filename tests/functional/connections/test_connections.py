"""Starting, reaching, losing and cancelling Spark. The tests that need an engine of their own run the dbt program."""

import gc
import os
import signal
import threading
from contextlib import closing
from datetime import date, datetime
from decimal import Decimal

import pyspark
import pytest
from pyhive import hive
from pyspark import SparkContext
from pyspark.sql.connect import proto

from dbt.adapters.lakeflow.credentials import LakeflowCredentials
from dbt.adapters.lakeflow.errors import Cancelled, ConnectionLost, SparkError
from dbt.adapters.lakeflow.spark.backends.connect import ConnectTransport
from dbt.adapters.lakeflow.spark.backends.thrift import ThriftTransport
from dbt.adapters.lakeflow.spark.local.workload import Workload
from dbt.adapters.lakeflow.spark.transport import SESSION_SETTINGS
from scripts.thrift_server import free_port, thrift_server
from tests.support.processes import eventually, finished, start_dbt
from tests.support.project import Project, model
from tests.support.servers.relay import Relay

# Other tests' jobs run beside it, and none has this many tasks.
SLOW_TASKS = 137
ONE_SLOW_QUERY_AT_A_TIME = pytest.mark.xdist_group("slow_query")
SLOW_QUERY = f"select max(sha2(cast(id as string), 256)) as slow from range(0, 100000000000, 1, {SLOW_TASKS})"


def running_stages():
    tracker = SparkContext._active_spark_context.statusTracker()
    return {stage for stage in map(tracker.getStageInfo, tracker.getActiveStageIds()) if stage}


def slow_query_runs():
    return any(stage.numTasks == SLOW_TASKS for stage in running_stages())


class Proxy(Relay):
    """Hangs up on the client at a marked statement, which runs to its end all the same."""

    def __init__(self, port, marker, cuts):
        super().__init__(port, self._pass)
        self.marker, self.cuts, self.marked, self.delivers = marker, cuts, 0, True

    def _pass(self, link, request):
        self.marked += self.marker in request
        if is_cut := self.marker in request and self.marked <= self.cuts:
            link.outlives_client = True
            link.hang_up()
        if self.delivers or not is_cut:
            link.send(request)


@pytest.mark.essential
def test_each_session_has_our_settings_and_spark_knows_them(any_project, engine):
    assert {key: any_project.sql(f"set {key}")[0][1] for key in SESSION_SETTINGS} == SESSION_SETTINGS
    # Spark takes an unknown key without a word. Delta's become known with its first table.
    any_project.source("rows", "id int")
    find = engine.session._jvm.org.apache.spark.internal.config.ConfigEntry.findEntry
    unknown = {key for key in (*SESSION_SETTINGS, "spark.sql.unheard.of") if find(key) is None}
    # The older releases lack these together with what they turn off or bound.
    newer = ("parser.", "enforceTimeTravel", "columnarInput")
    later = {key for key in unknown if pyspark.__version__ < "4.2" and any(part in key for part in newer)}
    assert unknown - later == {"spark.sql.unheard.of"}


def test_the_latest_date_of_a_table_can_be_asked_for(any_project):
    any_project.source("days", "day date", "date '0001-01-01'", "date '2024-01-02'")
    assert any_project.sql("select min(day), max(day) from $s.days") == [(date(1, 1, 1), date(2024, 1, 2))]


@pytest.mark.essential
def test_scalars_and_errors_are_the_same_on_every_method(any_project):
    values = "9007199254740993, 1.10, 'é', date '2024-01-02', timestamp '2024-01-02 03:04:05.000006', true, null"
    assert any_project.sql(f"select {values}") == [
        (9007199254740993, Decimal("1.10"), "é", date(2024, 1, 2), datetime(2024, 1, 2, 3, 4, 5, 6), True, None)
    ]
    any_project.models(
        at_run_time=model("table", "select 1 / (id - 5) as x from range(10)"),
        unparsable=model("table", "select 1 from from"),
        unresolved=model("table", "select nope from range(1)"),
    )
    failed = any_project.run(ok=False)
    assert "[DIVIDE_BY_ZERO] Division by zero" in failed.error("at_run_time")
    assert "[UNRESOLVED_COLUMN.WITH_SUGGESTION]" in failed.error("unresolved")
    assert "org.apache" not in failed.output
    assert "Project [" not in failed.output


def test_errors_of_the_jvm_itself_are_not_taken_for_a_lost_connection(any_project):
    with pytest.raises(SparkError, match="nested too deeply for Spark"):
        any_project.sql(f"select {'abs(' * 5000}1{')' * 5000}")
    with pytest.raises(SparkError, match="Requested array size exceeds"):
        any_project.sql("select length(repeat('x', 2147483647))")


def test_a_failure_whose_reason_comes_late_is_still_reported(thrift_project, monkeypatch):
    poll, withheld = hive.Cursor.poll, []

    def late(cursor, **options):
        status = poll(cursor, **options)
        if status.errorMessage and not withheld:
            withheld.append(status.errorMessage)
            status.errorMessage = None
        return status

    monkeypatch.setattr(hive.Cursor, "poll", late)
    with pytest.raises(SparkError, match="on purpose"):
        thrift_project.sql("select raise_error('on purpose')")
    assert withheld


@pytest.mark.essential
def test_a_write_is_not_sent_again_after_a_dropped_connection(thrift_project):
    project = thrift_project
    project.source("rows", "id int", "1")
    project.models(
        ordinary=model("incremental", "select * from $s.rows", incremental_strategy="append"),
        streamed=model("streaming_table", "select * from stream($s.rows)"),
    )
    project.run()

    proxy = Proxy(project.output["port"], f"INSERT INTO `{project.schema}`".encode(), cuts=1)
    project.use(port=proxy.port)
    assert "was not sent again" in project.run("-s", "ordinary", ok=False).error("ordinary")
    eventually(lambda: project.version("ordinary") == 1)
    assert (proxy.marked, project.rows("ordinary")) == (1, [(1,), (1,)])

    project.insert("rows", "2")
    proxy.marker, proxy.marked = b"`streamed` BY NAME", 0
    project.run("-s", "streamed")
    left_running = {stage.stageId for stage in running_stages()}
    eventually(lambda: left_running.isdisjoint(stage.stageId for stage in running_stages()))
    assert proxy.marked >= 1
    assert project.rows("streamed") == [(1,), (2,)]
    proxy.close()


@ONE_SLOW_QUERY_AT_A_TIME
def test_cancelling_stops_the_job(any_project):
    project = any_project
    transport = LakeflowCredentials.from_dict(project.output).connect(project.folder, print)
    threading.Thread(target=lambda: (eventually(slow_query_runs), transport.cancel())).start()
    with pytest.raises(Cancelled):
        transport.execute(SLOW_QUERY)
    eventually(lambda: not slow_query_runs())


@ONE_SLOW_QUERY_AT_A_TIME
def test_ctrl_c_cancels_a_thrift_statement(thrift_project):
    thrift_project.models(slow=model("table", SLOW_QUERY))
    dbt = start_dbt(thrift_project.folder, "run", heeds_ctrl_c=True)
    eventually(slow_query_runs)
    dbt.send_signal(signal.SIGINT)
    assert "CANCEL" in dbt.communicate(timeout=60)[0]
    eventually(lambda: not slow_query_runs())


@pytest.mark.long
def test_type_and_schema_alone_make_a_quiet_profile_that_works_from_any_folder(tmp_path):
    project = Project(tmp_path / "project", "analytics", {})
    project.write("landing/a.csv", "id\n1\n")
    project.models(loaded=model("copy_into", "select * from read_files('landing')"))
    elsewhere = tmp_path / "else/where"
    elsewhere.mkdir(parents=True)
    first = start_dbt(project.folder, "run")
    eventually((project.folder / ".lakeflow/engine.log").exists, seconds=600)
    folders = ("--project-dir", "../../project", "--profiles-dir", "../../project")
    second = start_dbt(elsewhere, "run", *folders, "--target-path", "second")

    outputs = [process.communicate()[0] for process in (first, second)]
    assert "OK full: first build, +1 row from 1 file" in outputs[0]
    assert outputs[1].count("Waiting for another process") == 1
    assert "OK no_op" in outputs[1]
    for line in "".join(outputs).splitlines():
        assert line.removeprefix("\x1b[0m")[:2].isdigit(), f"not a line of dbt's: {line}"
    assert Workload(project.folder / ".lakeflow").was_light
    project.use(jars_dir="jars")
    assert f"({project.folder}/jars)" in start_dbt(elsewhere, "debug", *folders).communicate()[0]
    assert [path.name for path in elsewhere.iterdir() if path.name != "logs"] == []
    assert not {"derby.log", "metastore_db", "spark-warehouse"} & {path.name for path in project.folder.iterdir()}


def test_missing_java_and_an_unreachable_host_each_give_one_line(tmp_path):
    project = Project(tmp_path, "analytics", {})
    project.models(one=model("table", "select 1 as id"))
    output = start_dbt(tmp_path, "run", env={**os.environ, "JAVA_HOME": str(tmp_path)}).communicate()[0]
    (line,) = [line for line in output.splitlines() if "Java" in line]
    assert "needs Java 17 or newer" in line
    assert "apt install" in line
    assert "Traceback" not in output

    port = free_port()
    project.use(method="thrift", host="127.0.0.1", port=port, password="hunter2", auth="LDAP")
    output = project.run(ok=False).output
    (line,) = [line for line in output.splitlines() if str(port) in line]
    assert "Cannot reach a Spark Thrift server" in line
    assert "Check that it is running" in line
    assert "hunter2" not in output + (tmp_path / "logs/dbt.log").read_text()


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"spark.driver.memory": "lots"}, "Invalid maximum heap size: -Xmxlots"),
        pytest.param({"spark.master": "elsewhere"}, "Master must either be", marks=pytest.mark.long),
        pytest.param({"spark.task.cpus": "many"}, "spark.task.cpus", marks=pytest.mark.long),
    ],
)
def test_an_engine_that_does_not_start_says_why(tmp_path, setting, cause):
    project = Project(tmp_path, "analytics", {"server_side_parameters": setting})
    project.models(one=model("table", "select 1 as id"))
    output = finished(start_dbt(tmp_path, "run"), exits=2)
    (line,) = [line for line in output.splitlines() if "did not start" in line]
    assert cause in line
    assert "\tat " not in output


@pytest.mark.parametrize(("method", "transport"), [("thrift", ThriftTransport), ("connect", ConnectTransport)])
def test_a_server_that_is_too_old_gives_one_line(new_project, monkeypatch, method, transport):
    monkeypatch.setattr("dbt.adapters.lakeflow.spark.capabilities.OLDEST_SPARK", (4, 10))
    monkeypatch.setattr(transport, "_checked", {})
    project = new_project(method)
    project.models(one=model("table", "select 1 as id"))
    output = project.run(ok=False).output
    assert f"runs Spark {pyspark.__version__}, and dbt-lakeflow needs 4.10 or newer. Upgrade" in output


@pytest.mark.long
def test_a_server_without_delta_gives_one_line(tmp_path):
    port = free_port()
    project = Project(tmp_path / "project", "analytics", {"method": "thrift", "host": "127.0.0.1", "port": port})
    project.models(one=model("table", "select 1 as id"))
    with thrift_server(tmp_path / "server", port, {"spark.sql.catalog.spark_catalog": "builtin"}):
        (line,) = [line for line in project.run(ok=False).output.splitlines() if "Delta" in line]
    assert "has no Delta Lake. Start it with" in line


def test_a_read_and_a_replaced_table_go_on_after_a_dropped_connection_but_not_in_development(thrift_project):
    project = thrift_project
    project.write("landing/1.csv", "id\n1\n")
    sql = "select id, current_timezone() as zone from read_files('landing', format => 'csv')"
    project.models(replaced=model("table", sql, spark_conf={"spark.sql.session.timeZone": "Asia/Tokyo"}))
    proxy = Proxy(project.output["port"], b"SHOW TABLES", cuts=1)
    project.use(port=proxy.port, mode="development")
    assert "was lost" in project.run(ok=False).output
    project.use(port=proxy.port)
    proxy.marked = 0
    project.run()
    assert proxy.marked > 1

    project.sql("delete from $s.replaced")
    proxy.marker, proxy.marked, proxy.delivers = b"create or replace table", 0, False
    project.run()
    assert (proxy.marked, project.rows("replaced")) == (2, [(1, "Asia/Tokyo")])
    proxy.close()


def test_a_server_that_never_closes_a_session_does_not_hold_up_the_run(thrift_project):
    held, outcomes = [], []

    def hold_the_first_close(link, request):
        if b"CloseSession" in request and not held:
            held.append(request)
        else:
            link.send(request)

    with closing(Relay(thrift_project.output["port"], hold_the_first_close)) as relay:
        thrift_project.use(port=relay.port)
        thrift_project.models(one="select 1 as id")
        run = threading.Thread(target=lambda: outcomes.append(thrift_project.run().success), daemon=True)
        run.start()
        run.join(120)
    assert held
    assert outcomes == [True]


def test_a_connect_session_that_the_server_has_lost_takes_no_statement(new_project):
    transport = new_project("connect").connect()
    release = proto.ReleaseSessionRequest(allow_reconnect=True, user_context=transport._session["user_context"])
    release.session_id = transport._session["session_id"]
    transport._stub.ReleaseSession(release)
    with pytest.raises(ConnectionLost):
        transport.execute("select 1")


def test_the_garbage_collector_does_not_close_a_python_models_client_again(new_project):
    with new_project("connect").connect().python_session() as session:
        client = session.client
    assert client.is_closed
    # Before pyspark 4.2, that can deadlock.
    closings = []
    client.close = lambda: closings.append(True)
    del session
    gc.collect()
    assert not closings


def test_a_connect_call_that_is_cut_off_is_a_lost_connection(outputs):
    proxy = Proxy(int(outputs["connect"]["remote"].rpartition(":")[2]), b"cut here", cuts=1)
    proxy.delivers = False
    remote = f"sc://127.0.0.1:{proxy.port}"
    with closing(proxy):
        with closing(ConnectTransport(remote, {}, 180)) as transport, pytest.raises(ConnectionLost):
            transport.execute("select 'cut here'")
        # On a new channel, as the client does: the old one may not have let go of its socket yet.
        with closing(ConnectTransport(remote, {}, 180)) as transport:
            assert transport.execute("select 1").rows == [(1,)]


def test_a_wrong_remote_gives_one_line_without_its_token(tmp_path):
    port = free_port()
    for remote, message in {f"sc://localhost:{port}/": "Cannot reach", "http://localhost/": "not a Spark"}.items():
        project = Project(tmp_path, "analytics", {"method": "connect", "remote": f"{remote};token=hunter2"})
        project.models(one=model("table", "select 1 as id"))
        output = project.run(ok=False).output + project.dbt("debug", ok=False).output
        assert message in output
        assert "hunter2" not in output + (tmp_path / "logs/dbt.log").read_text()


def test_a_broadcast_of_a_few_rows_takes_little_of_the_local_engines_memory(engine):
    # This thread may still be in the group that an earlier test has cancelled.
    engine.session.sparkContext.setJobGroup("broadcast", "A test")
    joined = engine.session.sql("select /*+ broadcast(small) */ * from range(9) join range(3) small using (id)")
    assert len(joined.collect()) == 3
    plan = joined._jdf.queryExecution().executedPlan()
    while plan.nodeName() != "BroadcastExchange":
        plan = plan.children().last()
    assert 0 < plan.metrics().apply("dataSize").value() < 10 * 2**20
