"""The process that holds a development engine, from its start until it is idle, stopped or dead."""

import os
import pickle
import secrets
import signal
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace
from typing import IO

from dbt.adapters.lakeflow.errors import LakeflowError
from dbt.adapters.lakeflow.spark.local.daemon_client import FAILURE, NOTICE, DaemonClient, State
from dbt.adapters.lakeflow.spark.local.engine import Engine
from dbt.adapters.lakeflow.spark.local.warehouse import try_lock
from dbt.adapters.lakeflow.spark.local.workload import Workload

# Spark's Thrift server checks no token, so Spark Connect is all that it serves.
_LOCKED_DOWN = {
    "spark.authenticate": "true",
    "spark.connect.grpc.binding.address": "127.0.0.1",
    "spark.connect.grpc.binding.port": "0",
    "spark.python.unix.domain.socket.enabled": "true",
}


def serve(client: DaemonClient) -> None:
    """Start an engine, publish its state, and keep it until it is idle, stopped or dead."""
    token, stopping = secrets.token_hex(32), threading.Event()
    os.environ["SPARK_CONNECT_AUTHENTICATE_TOKEN"] = token
    config = replace(client.config, settings={**_LOCKED_DOWN, **client.config.settings})
    Workload.is_open_ended = True
    try:
        engine = Engine(config, lambda message: _report(NOTICE + message))
    except LakeflowError as error:
        _report(f"{FAILURE}{error}")
        return
    unused: IO[str] | None = None
    try:
        signal.signal(signal.SIGTERM, lambda *_: stopping.set())
        state = State(os.getpid(), engine.serve_connect(), token, client.made_for, time.time(), client.idle_timeout)
        client.publish(state)
        # The command that started the daemon reads its output to the end, so that pipe must close.
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        # The state goes if someone removes the warehouse.
        while not (stopping.wait(0.2) or unused) and engine.alive and client.state == state:
            unused = _lock_if_idle(client)
    finally:
        if client.state is not None and client.state.process == os.getpid():
            client.withdraw()
        engine.stop()


def _lock_if_idle(client: DaemonClient) -> IO[str] | None:
    if time.time() - client.used.stat().st_mtime < client.idle_timeout:
        return None
    if (unused := try_lock(client.used)) is None:
        client.used.touch()
    return unused


def _report(line: str) -> None:
    # The command may have ended meanwhile.
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), f"{line}\n".encode())


if __name__ == "__main__":
    serve(pickle.load(sys.stdin.buffer))
