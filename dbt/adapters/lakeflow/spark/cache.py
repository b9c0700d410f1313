"""What Spark has said about tables, shared by the models of one run so that each need not ask again."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from dbt.adapters.lakeflow.spark.transport import Result

# So long may a model overlook what someone outside the run wrote. All answers end together, as some rest on others.
_LIFE_SECONDS = 30

# A statement, and those that set its session up.
Question = tuple[str, tuple[str, ...]]


@dataclass
class _Answer:
    result: Result | None = None


class Answers:
    def __init__(self) -> None:
        self._known: dict[Question, _Answer] = {}
        self._ends_at = 0.0
        self._lock = threading.Lock()

    def recall(self, question: Question, ask: Callable[[], Result], anew: bool = False) -> Result:
        with self._lock:
            if time.monotonic() > self._ends_at:
                self._known, self._ends_at = {}, time.monotonic() + _LIFE_SECONDS
            before = self._known.get(question, _Answer()).result
            if before is not None and not anew:
                return before
            # Its place is taken first, so that a write which ends meanwhile discards it.
            answer = self._known[question] = _Answer()
        result = answer.result = ask()
        if before not in (None, result):
            self.forget()
        return result

    def forget(self, mentioning: str = "") -> None:
        with self._lock:
            self._known = {key: each for key, each in self._known.items() if mentioning.lower() not in key[0].lower()}
