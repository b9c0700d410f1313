"""The warm engine, through real processes."""

import os
import signal
import socket
import stat
import struct

import grpc
import psutil
import pytest
from pyspark.sql.connect import proto

from dbt.adapters.lakeflow.spark.local.daemon_client import DaemonClient
from dbt.adapters.lakeflow.spark.local.warehouse import EngineConfig
from tests.support.processes import eventually, finished, start_dbt
from tests.support.project import Project, model

STARTING = "Starting the development engine"


@pytest.fixture
def dev(tmp_path):
    project = Project(tmp_path, "analytics", {"mode": "development"})
    project.write("landing/1.csv", "id\n1\n")
    project.models(raw=model("streaming_table", "select * from stream read_files('landing', format => 'csv')"))
    project.warm = DaemonClient(EngineConfig(tmp_path / ".lakeflow"))
    yield project
    project.warm.stop()


def server(project, command, exits=0):
    return finished(start_dbt(project.folder, "server", command, program="dbt-lakeflow"), exits)


def jvm_of(state):
    (jvm,) = psutil.Process(state.process).children()
    return jvm


def answer(port, request):
    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        connection.sendall(request)
        return connection.recv(4096)


def refusal_on(port):
    """Asks in each of the engine's protocols, with no token, and names the one that says no."""
    # Spark's own: a frame's length, the type of a request, its id, and a body.
    request = struct.pack(">bqi", 3, 1, 4) + b"ping"
    if b"Expected SaslMessage" in answer(port, struct.pack(">q", 8 + len(request)) + request + b"\n"):
        return "spark"
    if b"Authentication error" in answer(port, b"r\nu\njava.lang.System\nrj\ne\n"):
        return "py4j"
    with grpc.insecure_channel(f"127.0.0.1:{port}") as channel, pytest.raises(grpc.RpcError) as refused:
        proto.SparkConnectServiceStub(channel).Config(proto.ConfigRequest(), timeout=30)
    assert refused.value.code() == grpc.StatusCode.UNAUTHENTICATED
    return "connect"


def test_commands_share_one_engine_that_refuses_strangers(dev, monkeypatch):
    # As in a program that has run a Python model over Connect before.
    monkeypatch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")
    both = [start_dbt(dev.folder, "run", "--target-path", name) for name in ("one", "other")]
    assert "".join(map(finished, both)).count(STARTING) == 1
    state = dev.warm.state
    dev.write("landing/2.csv", "id\n2\n")
    assert dev.run().refresh("raw") == "incremental"
    assert (dev.rows("raw", "id"), dev.warm.state) == ([(1,), (2,)], state)
    assert f"process {state.process}" in server(dev, "status")

    processes = psutil.Process(state.process), jvm_of(state)
    listening = [c.laddr for each in processes for c in each.net_connections() if c.status == psutil.CONN_LISTEN]
    assert {address.ip.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}
    # Only pyspark 4.0 has a port for its accumulators, and it hangs up on a wrong token.
    of_python = [c.laddr for c in processes[0].net_connections() if c.status == psutil.CONN_LISTEN]
    assert all(answer(address.port, b"x" * 64) == b"" for address in of_python)
    refusals = sorted(refusal_on(address.port) for address in {*listening} - {*of_python})
    assert refusals == ["connect", "py4j", "spark", "spark"]
    holders = [path for path in dev.folder.rglob("*") if path.is_file() and state.token.encode() in path.read_bytes()]
    assert [(path.name, stat.S_IMODE(path.stat().st_mode)) for path in holders] == [("state", 0o600)]
    assert not any(state.token in part for each in processes for part in each.cmdline())

    assert server(dev, "stop") == "Stopped.\n"
    assert not processes[1].is_running()
    assert server(dev, "status", exits=1) == "Not running.\n"


@pytest.mark.long
def test_the_engine_is_replaced_when_killed_or_changed_and_stops_when_idle(dev):
    def run(number):
        dev.write(f"landing/{number}.csv", f"id\n{number}\n")
        output = finished(start_dbt(dev.folder, "run"))
        assert "+1 row from 1 file" in output
        return output

    run(1)
    jvm_of(dev.warm.state).kill()
    assert STARTING in run(2)
    os.kill(dev.warm.state.process, signal.SIGKILL)
    assert STARTING in run(3)
    dev.use(mode="production")
    assert "Stopped the development engine" in run(4)
    dev.use()
    run(5)
    dev.use(server_side_parameters={"spark.driver.memory": "1g"}, idle_timeout=3)
    assert "had other settings" in run(6)
    eventually(lambda: not dev.warm.is_alive)
    dev.use(server_side_parameters={"spark.driver.memory": "lots"})
    output = finished(start_dbt(dev.folder, "run"), exits=2)
    assert "did not start (Invalid maximum heap size: -Xmxlots). Check `server_side_parameters`" in output
