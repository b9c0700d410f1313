"""A session on Spark that outlasts the loss of its connection."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from dbt.adapters.lakeflow.config.profile.secrets import secrets_in
from dbt.adapters.lakeflow.errors import Cancelled, ConnectionLost, LakeflowError, SparkError
from dbt.adapters.lakeflow.spark.dialect import execute_translated
from dbt.adapters.lakeflow.spark.errors import needs_plain_parquet_reader
from dbt.adapters.lakeflow.spark.settings import Settings
from dbt.adapters.lakeflow.spark.transport import Result, Transport
from dbt.adapters.lakeflow.spark.waits import growing_waits
from dbt.adapters.lakeflow.sql.effects import only_reads, only_sets_up_session
from dbt.adapters.lakeflow.sql.quoting import identifier, literal, without_keys
from dbt.adapters.lakeflow.sql.tokens import first_word, is_script

if TYPE_CHECKING:
    from dbt.adapters.lakeflow.spark.python.model import PythonModel

_VECTORIZED = "spark.sql.parquet.enableVectorizedReader"
# The adapter often asks just to learn this, and a stack trace adds nothing to it.
_PLAIN_ANSWERS = ("TABLE_OR_VIEW_NOT_FOUND", "SCHEMA_NOT_FOUND", "UNRESOLVED_COLUMN")
_RUNS_NO_JOB = re.compile(r"USE |SHOW |DESCRIBE (?!HISTORY|DETAIL)|DROP ")
# What an idle model sends. None of it leaves anything in its session.
_ONLY_LOOKS = re.compile(r"DESCRIBE (HISTORY|TABLE EXTENDED) |SHOW (TABLES|VIEWS) |USE |SET( `[^`]*`)?$")
_SETTING = re.compile(r"(?is)\bset\s+([^=]+)=\s*['\"`]?(.*?)['\"`;\s]*$")
OWN_VIEW = "__lakeflow_view_"
CREATES_OWN_VIEW = f"CREATE TEMPORARY VIEW {OWN_VIEW}"
_NEVER_COMMITS = (CREATES_OWN_VIEW, "DROP TABLE IF EXISTS ")


class LastingSession:
    """Sends statements under their settings. After a loss it connects anew, with the same settings and temporary views.

    A statement is sent again only if that cannot write anything twice.
    """

    def __init__(
        self, connect: Callable[[], Transport], log: Callable[[str], None], retries: int, users_settings: Iterable[str]
    ) -> None:
        self.statements = 0
        self.retries = retries
        # Whether a hook or a header may have declared one on this connection.
        self.may_have_variables = False
        # A session keeps the definition of each SQL function that it has used, and nothing makes it read that again.
        self.holds_functions = False
        # Whether a hook, a header or Python code may have changed a setting.
        self.has_own_settings = False
        self.log_to = log
        self._secrets: set[str] = set()
        # The model that computes the Python steps in statements.
        self.python: PythonModel | None = None
        # Unlike the other temporary views, these end with their session.
        self._python_views: set[str] = set()
        self._connect = connect
        transport = connect()
        self._transport: Transport | None = transport
        self._grammar = transport.grammar
        self._session_setup: list[str] = []
        self._settings = Settings(users_settings)
        self._has_only_looked = True
        self._cancelled = False

    def log(self, text: str) -> None:
        self.log_to(without_keys(self._concealed(text)))

    def conceal(self, secrets: Iterable[str]) -> None:
        """Keep these secrets out of every logged statement and error, as they are or as a literal spells them."""
        self._secrets.update(
            spelling for secret in secrets for spelling in (secret, literal(secret)[1:-1], identifier(secret)[1:-1])
        )

    def need_kafka(self) -> None:
        if self._transport is not None:
            self._transport.provide_kafka()

    @contextmanager
    def python_session(self) -> Iterator[Any]:
        """pyspark's session, which shares this connection's settings and temporary views."""
        self.has_own_settings, self._has_only_looked = True, False
        self._send_settings(self._settings.changes(may_commit=True, runs_jobs=True))
        with (self._transport or self._reconnected()).python_session() as session:
            yield session

    def repeat_on_reconnect(self, sql: str) -> None:
        """Keep a user's SET, USE or temporary view in force over a new connection."""
        self._settings.users_own.update(key.strip("`\t\n ") for key, _ in _SETTING.findall(sql))
        self._session_setup = [*(setup for setup in self._session_setup if setup != sql), sql]

    def configure(self, settings: Mapping[str, str]) -> None:
        """Apply settings for as long as the connection lasts."""
        self.conceal(secrets_in(settings.items()))
        for key, value in settings.items():
            if self._settings.lasting.get(key) != value:
                self._until_answered(statement := self._settings.statement(key, value))
                self._session_setup.append(statement)
                self._settings.lasting[key] = value
                self._settings.users_own.add(key)

    @contextmanager
    def settings(self, settings: Mapping[str, str]) -> Iterator[None]:
        """Run the statements inside under these settings."""
        self._settings.passing.append(settings)
        try:
            yield
        finally:
            self._settings.passing.pop()

    @contextmanager
    def sized(self, sizing: Mapping[str, str]) -> Iterator[None]:
        """Run the jobs inside under settings from `spark/sizing.py`, except for those that the user has set."""
        before, self._settings.sizing = self._settings.sizing, sizing
        try:
            yield
        finally:
            self._settings.sizing = before

    def is_as_new(self, setup: Sequence[str]) -> bool:
        """Whether the session is open, and differs from a new one only by these statements."""
        return self._has_only_looked and self._session_setup == setup and not self._cancelled and bool(self._transport)

    def cancel(self) -> None:
        self._cancelled = True
        if transport := self._transport:
            transport.cancel()

    def close(self) -> None:
        transport, self._transport, self.holds_functions = self._transport, None, False
        self._settings.note_new_session()
        self._python_views = set()
        if transport is not None:
            with suppress(LakeflowError):
                transport.close()

    def _until_answered(self, sql: str, no_codegen: bool = False, repeatable: bool = False) -> Result:
        if first_word(sql) == "set":
            self.conceal(secrets_in(_SETTING.findall(sql)))
        self._has_only_looked &= _ONLY_LOOKS.match(sql) is not None
        waits = growing_waits(self.retries)
        while True:
            is_sent = False
            try:
                plain = self.python.with_steps_computed(sql) if self.python else sql
                self._send_settings(self._settings_for(sql, no_codegen))
                is_sent = True
                return self._send(plain)
            except ConnectionLost as error:
                if is_sent and not (repeatable or only_reads(sql) or only_sets_up_session(sql)):
                    raise ConnectionLost(
                        error.cause,
                        "The statement was not sent again, as it may have run. Check that before you run it again.",
                    ) from None
                if (wait := next(waits, None)) is None:
                    raise
                self.log(f"{error.cause} The statement is sent again.")
                time.sleep(wait)
            except SparkError as error:
                # A statement that failed has committed nothing, unless it is a script.
                if not needs_plain_parquet_reader(error) or _VECTORIZED in self._settings.lasting or is_script(sql):
                    raise
                self.configure({_VECTORIZED: "false"})

    def _settings_for(self, sql: str, no_codegen: bool) -> Mapping[str, str | None]:
        runs_jobs = not _RUNS_NO_JOB.match(sql)
        may_commit = not (first_word(sql) in ("select", "describe", "show") or sql.startswith(_NEVER_COMMITS))
        return self._settings.changes(may_commit=may_commit, runs_jobs=runs_jobs, no_codegen=no_codegen)

    def _send_settings(self, changes: Mapping[str, str | None]) -> None:
        """A failure here keeps the statement from being sent, so no write has the wrong guard, or none."""
        for key, value in changes.items():
            self._send(self._settings.statement(key, value))
            self._settings.note_sent(key, value)

    def _send(self, sql: str) -> Result:
        if self._cancelled:
            raise Cancelled
        self.log(sql)
        try:
            transport = self._transport or self._reconnected()
            self.statements += 1
            return execute_translated(transport, sql)
        except ConnectionLost as error:
            self.close()
            raise ConnectionLost(self._concealed(error.cause), error.remedy) from None
        except SparkError as error:
            # A trace may quote the plan, in which keys have lost their marks.
            is_brief = error.is_any(*_PLAIN_ANSWERS) or without_keys(sql) != sql
            self.log(error.cause if is_brief else error.trace)
            raise SparkError(self._concealed(error.cause), error.conditions, error.trace) from None

    def _reconnected(self) -> Transport:
        transport = self._transport = self._connect()
        self._grammar = transport.grammar
        try:
            for setup in self._session_setup:
                if first_word(setup) == "create":
                    # What it reads may be gone. If it is still needed, the statement that reads it says so.
                    with suppress(SparkError):
                        execute_translated(transport, setup)
                else:
                    transport.execute(setup)
        except SparkError:
            # No statement may run in a session that is half set up.
            self.close()
            raise
        return transport

    def _concealed(self, text: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, "*****")
        return text
