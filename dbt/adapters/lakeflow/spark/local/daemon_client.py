"""The client of the daemon (`daemon.py`), which keeps an engine running between commands in development mode.

Its folder has three files, which only the user can read. The daemon locks `alive` for as long as it lives, and writes
`state` once the engine answers. Each connection holds a shared lock on `used`, so that nothing stops an engine in use.
"""

import json
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import IO

from dbt.adapters.lakeflow.errors import EngineError, Unreachable
from dbt.adapters.lakeflow.spark.local.warehouse import EngineConfig, try_lock
from dbt.adapters.lakeflow.spark.transport import Transport
from dbt.adapters.lakeflow.sql.tokens import fingerprint

# How the daemon marks the lines by which it reports on its start.
NOTICE, FAILURE = "notice ", "failure "
_SECONDS_TO_STOP = _SECONDS_TO_ANSWER = 60


@dataclass(frozen=True)
class State:
    """What a running daemon publishes for its clients."""

    process: int
    port: int
    token: str = field(repr=False)
    # A hash of all that it would be restarted for.
    made_for: str
    started: float
    idle_timeout: float

    @property
    def remote(self) -> str:
        # Under any other name for this address, the client sends a token only over TLS.
        return f"sc://localhost:{self.port}/;token={self.token}"


class DaemonClient:
    """Starts, connects to and stops the daemon of one warehouse."""

    def __init__(self, config: EngineConfig, idle_timeout: float = 0) -> None:
        self.config, self.idle_timeout = config, idle_timeout
        self._folder = config.warehouse / "server"
        self._alive, self._state, self.used = (self._folder / name for name in ("alive", "state", "used"))

    @property
    def made_for(self) -> str:
        return fingerprint(self.config.settings, self.config.jars_dir, self.idle_timeout, sys.prefix)

    @property
    def is_alive(self) -> bool:
        """Whether the daemon's process exists. It may still be starting."""
        if not self._folder.exists():
            return False
        if free := try_lock(self._alive, shared=True):
            free.close()
        return free is None

    @property
    def state(self) -> State | None:
        try:
            return State(**json.loads(self._state.read_text())) if self.is_alive else None
        except FileNotFoundError:
            return None

    def publish(self, state: State) -> None:
        draft = self._state.with_suffix(".new")
        with open(draft, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            json.dump(asdict(state), file)
        draft.replace(self._state)

    def withdraw(self) -> None:
        """Remove the published state."""
        self._state.unlink(missing_ok=True)

    def connect(self, notify: Callable[[str], None]) -> Transport:
        # Imported late: a production engine needs the rest of this file, but not Spark Connect's client.
        from dbt.adapters.lakeflow.spark.backends.connect import ConnectTransport

        def opened(state: State, using: IO[str]) -> Transport:
            def done() -> None:
                with using, suppress(OSError):
                    self.used.touch()

            kafka = partial(self.config.provide_kafka, notify)
            return ConnectTransport(state.remote, {}, _SECONDS_TO_ANSWER, kafka, done)

        state, using = self._use(notify)
        with suppress(Unreachable):
            return opened(state, using)
        if self.state == state:
            notify("The development engine does not answer, so it is restarted.")
            self.stop()
        return opened(*self._use(notify))

    def _use(self, notify: Callable[[str], None]) -> tuple[State, IO[str]]:
        """Return the daemon's state and an open lock file, after starting or restarting it if need be.

        The daemon stays for as long as the file is open.
        """
        self.config.create_folders()
        self._folder.mkdir(mode=0o700, exist_ok=True)
        deadline, announced = time.monotonic() + self.config.lock_timeout, False
        while True:
            with ExitStack() as stack:
                if using := try_lock(self.used, shared=True):
                    stack.enter_context(using)
                    if not self.is_alive:
                        self._start(notify)
                    if (state := self.state) and state.made_for == self.made_for:
                        self.used.touch()
                        stack.pop_all()
                        return state, using
            if (state := self.state) and state.made_for != self.made_for:
                if self.stop_if_unused():
                    notify("The development engine had other settings, so it is restarted.")
                    continue
                if not announced:
                    notify("Waiting for another command that is using the development engine with other settings.")
                    announced = True
            if time.monotonic() > deadline:
                raise EngineError(
                    f"The development engine of {self.config.warehouse} is not free.",
                    "Wait for the command that uses it, or run `dbt-lakeflow server stop`.",
                )
            time.sleep(0.1)

    def stop_if_unused(self) -> bool:
        unused = self.state and try_lock(self.used)
        if not unused:
            return False
        with unused:
            return self.stop()

    def stop(self) -> bool:
        """Stop the daemon, and return whether there was one. One that is starting is waited for."""
        while (state := self.state) is None:
            if not self.is_alive:
                return False
            time.sleep(0.1)
        for way in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError):
                # The daemon leads a group, which has its JVM too.
                (os.kill if way == signal.SIGTERM else os.killpg)(state.process, way)
            deadline = time.monotonic() + _SECONDS_TO_STOP
            while time.monotonic() < deadline:
                if not self.is_alive or self.state not in (None, state):
                    return True
                time.sleep(0.05)
        raise EngineError(f"The development engine (process {state.process}) does not stop.")

    def _start(self, notify: Callable[[str], None]) -> None:
        """Start the daemon, unless another process gets there first."""
        if (alive := try_lock(self._alive)) is None:
            return
        self.withdraw()
        notify("Starting the development engine. Later commands reuse it.")
        with alive, (self._folder / "daemon.log").open("w") as log:
            daemon = subprocess.Popen(
                [sys.executable, "-m", f"{__package__}.daemon"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=self._folder,
                pass_fds=[alive.fileno()],
                start_new_session=True,
            )
        assert daemon.stdin is not None and daemon.stdout is not None
        # The settings may hold secrets, so they stay off its command line.
        with daemon.stdin:
            pickle.dump(self, daemon.stdin)
        with daemon.stdout:
            for line in map(bytes.decode, daemon.stdout):
                if line.startswith(FAILURE):
                    raise EngineError(line.removeprefix(FAILURE).strip())
                if line.startswith(NOTICE):
                    notify(line.removeprefix(NOTICE).strip())
        if self.state is None:
            raise EngineError("The development engine did not start.", f"See {log.name}.")
