"""Deliver events to webhooks and Python functions, each on a thread of its own so that none holds up a model."""

import json
import pkgutil
import queue
import re
import sys
import threading
import time
import traceback
from collections.abc import Collection, Sequence
from http import HTTPStatus
from pathlib import Path
from typing import Any

import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from dbt.adapters.lakeflow.config.profile.hooks import Hook
from dbt.adapters.lakeflow.event_log.event import Event
from dbt.adapters.lakeflow.event_log.payloads import payload

_WAITS_BEFORE_RETRIES = (0.5, 1.5)


class _Refused(Exception):
    """A delivery failed. The message is safe to log."""

    def __init__(self, cause: str, is_transient: bool = True, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after
        self.is_transient = is_transient


class Hooks:
    """A run's event hooks, each with its own queue of events."""

    def __init__(self, hooks: Sequence[Hook], project_folder: str) -> None:
        if any(hook.function for hook in hooks) and project_folder not in sys.path:
            sys.path.append(project_folder)
        self._workers = [_HookWorker(hook) for hook in hooks]

    def offer(self, event: dict[str, Any], occasions: Collection[str]) -> None:
        """Queue an event for each hook whose `when` has one of these occasions."""
        for worker in self._workers:
            if not worker.hook.when.isdisjoint(occasions):
                worker.take(json.dumps(event))

    def finish(self) -> list[Event]:
        """Wait for the hooks, and return an event on how each did.

        This is the only time that a run waits for them. They work side by side, so their timeouts do not add up.
        """
        started = time.monotonic()
        in_order = sorted(self._workers, key=lambda worker: worker.hook.timeout)
        return [worker.finish(started + worker.hook.timeout) for worker in in_order]


class _HookWorker:
    def __init__(self, hook: Hook) -> None:
        self.hook = hook
        self._waiting: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._taken = self._delivered = 0
        self._failure: str | None = None
        self._abandoned = threading.Event()
        # As a daemon thread, a hook that hangs does not keep the process alive.
        self._thread = threading.Thread(target=self._work, name="event hook", daemon=True)
        self._thread.start()

    def take(self, event: str) -> None:
        self._taken += 1
        self._waiting.put(event)

    def finish(self, deadline: float) -> Event:
        self._waiting.put(None)
        self._thread.join(max(deadline - time.monotonic(), 0))
        self._abandoned.set()
        name, delivered = self.hook.name, self._delivered
        missed = self._taken - delivered
        details = {"name": name, "status": "FAILED" if missed else "ENABLED", "delivered": delivered, "missed": missed}
        if not missed:
            return Event("hook_progress", f"The event hook `{name}` got its events ({delivered:,}).", details)
        cause = self._failure or f"it was not done within its timeout of {self.hook.timeout:g} s"
        message = f"The event hook `{name}` missed {missed:,} of {self._taken:,} events: {cause}."
        return Event("hook_progress", message, details, level="WARN")

    def _work(self) -> None:
        while (event := self._waiting.get()) is not None and not self._abandoned.is_set():
            deadline = time.monotonic() + self.hook.timeout
            for wait in (*_WAITS_BEFORE_RETRIES, None):
                try:
                    self._deliver(json.loads(event), max(deadline - time.monotonic(), 0.01))
                    self._delivered += 1
                    break
                except _Refused as refusal:
                    self._failure = str(refusal)
                    wait = wait and max(wait, refusal.retry_after)
                    is_last = wait is None or not refusal.is_transient or time.monotonic() + wait >= deadline
                    if is_last or self._abandoned.wait(wait):
                        break

    def _deliver(self, event: dict[str, Any], seconds: float) -> None:
        if self.hook.url:
            _post(self.hook.url, payload(self.hook, event), seconds)
        else:
            _call(self.hook.function or "", event)


def _post(url: str, body: dict[str, Any], seconds: float) -> None:
    try:
        # Following a redirect would turn the POST into a GET, which looks like success.
        with requests.post(url, json=body, timeout=seconds, allow_redirects=False, stream=True) as response:
            status, retry_after = response.status_code, _seconds(response.headers.get("Retry-After", "0"))
    except Exception as error:
        # These errors quote the URL.
        raise _Refused(f"the request ended in {type(error).__name__}") from None
    if status >= HTTPStatus.MULTIPLE_CHOICES:
        is_transient = status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.TOO_MANY_REQUESTS
        asked = f", and asked for a wait of {retry_after:.0f} s" if retry_after else ""
        raise _Refused(f"the server answered {status}{asked}", is_transient, retry_after)


def _seconds(retry_after: str) -> float:
    try:
        return float(Retry().parse_retry_after(retry_after))
    except InvalidHeader:
        return 0


def _call(name: str, event: dict[str, Any]) -> None:
    try:
        function = pkgutil.resolve_name(name)
    except BaseException as error:
        raise _Refused(f"it cannot be loaded ({_described(error)})", is_transient=False) from None
    try:
        function(event)
    except BaseException as error:
        frame = traceback.extract_tb(error.__traceback__)[:2][-1]
        raise _Refused(f"{_described(error)}, at line {frame.lineno} of {Path(frame.filename).name}") from None


def _described(error: BaseException) -> str:
    """Describe an error without any URL or path, which the errors of HTTP clients quote."""
    text = re.sub(r"\S*/\S*", "...", str(error).partition("\n")[0][:200])
    return type(error).__name__ if isinstance(error, OSError) or not text else f"{type(error).__name__}: {text}"
