"""dbt's connections, each a Spark session of its own."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dbt.adapters.contracts.connection import AdapterResponse, Connection, ConnectionState
from dbt.adapters.events.logging import AdapterLogger
from dbt.adapters.events.types import SQLQuery, SQLQueryStatus
from dbt.adapters.sql import SQLConnectionManager
from dbt.flags import get_flags
from dbt_common.events.contextvars import get_node_info
from dbt_common.events.functions import fire_event
from dbt_common.exceptions import DbtDatabaseError, DbtRuntimeError

from dbt.adapters.lakeflow.config.paths import Places
from dbt.adapters.lakeflow.config.secrets import secrets_in
from dbt.adapters.lakeflow.credentials import LakeflowCredentials
from dbt.adapters.lakeflow.errors import Cancelled, ConnectionLost, EngineError, LakeflowError, SparkError, Unreachable
from dbt.adapters.lakeflow.event_log.log import create_log
from dbt.adapters.lakeflow.sources.batch import batch_sql
from dbt.adapters.lakeflow.spark.cache import Answers
from dbt.adapters.lakeflow.spark.capabilities import require_usual_dialect
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.spark.portable import portable_result
from dbt.adapters.lakeflow.spark.transport import Transport
from dbt.adapters.lakeflow.spark.waits import growing_waits
from dbt.adapters.lakeflow.sql.dialect.hints import with_hints_in_place
from dbt.adapters.lakeflow.sql.effects import is_idempotent, only_reads, only_sets_up_session
from dbt.adapters.lakeflow.sql.extensions.event_log import event_log_of, with_event_log
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.tokens import statements_in

logger = AdapterLogger("Lakeflow")
_LOGGED_CHARACTERS = 100_000
# By node. dbt reports only their text, from which the event log could not leave out the values of rows.
last_errors: dict[str | None, LakeflowError] = {}


@dataclass
class LakeflowResponse(AdapterResponse):
    refresh: str | None = None
    technique: str | None = None
    reason: str | None = None
    statements: int | None = None
    files_loaded: int | None = None
    rows_dropped: int | None = None
    rows_quarantined: int | None = None
    rows_rescued: int | None = None
    rows_late: int | None = None
    rows_upserted: int | None = None
    rows_deleted: int | None = None


def warn(message: str) -> None:
    logger.warning(_of_node(message))


def tell(message: str) -> None:
    logger.info(_of_node(message))


def _of_node(message: str) -> str:
    node = get_node_info().get("node_name")
    return f"{node}: {message}" if node else message


@contextmanager
def dbt_errors() -> Iterator[None]:
    """dbt prints its own errors with the model's name and without a traceback."""
    try:
        yield
    except LakeflowError as error:
        last_errors[get_node_info().get("unique_id")] = error
        is_sparks = isinstance(error, SparkError | ConnectionLost | EngineError)
        raise (DbtDatabaseError if is_sparks else DbtRuntimeError)(str(error)) from None


@dataclass
class Handle:
    spark: Spark
    places: Places
    event_log: TableName
    # The table or view that its model replaces on each run.
    rebuilt: TableName | None = None

    def cursor(self) -> "Cursor":
        return Cursor(self)

    def with_event_log(self, sql: str) -> str:
        """The log is written when a run ends, so a model of the first run that reads it must create it."""
        resolved = with_event_log(sql, self.event_log)
        if resolved != sql and self.event_log.sql in resolved:
            create_log(self.spark, self.event_log)
        return resolved

    def plain_sql(self, sql: str, is_stored: bool = True) -> str:
        """With each `read_files`, `stream` and `event_log` replaced by a query that serves on this connection."""
        warnings: list[str] = []
        plain = batch_sql(
            self.spark, with_hints_in_place(self.with_event_log(sql)), self.places, warnings, is_stored=is_stored
        )
        for warning in warnings:
            warn(warning)
        return plain

    def close(self) -> None:
        self.spark.close()


class Cursor:
    """The part of Python's database API that dbt uses."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._rows: list[tuple[Any, ...]] = []
        self.description: list[tuple[Any, ...]] | None = None

    def execute(self, sql: str, bindings: object = None) -> None:
        if bindings:
            raise DbtRuntimeError("dbt-lakeflow takes no bound parameters. Write the values into the SQL.")
        for statement in statements_in(sql):
            self._execute(statement)

    def _execute(self, sql: str) -> None:
        spark, plain = self._handle.spark, self._handle.plain_sql(sql, is_stored=not only_reads(sql))
        spark.may_have_variables |= "declare" in plain.lower()
        spark.has_own_settings |= "set" in plain.lower() and not only_reads(plain)
        result = portable_result(spark, plain, repeatable=is_idempotent(plain, self._handle.rebuilt))
        if only_sets_up_session(plain):
            spark.repeat_on_reconnect(plain)
        self._rows = result.rows
        self.description = [(name, type_, None, None, None, None, True) for name, type_ in result.columns]

    def fetchall(self) -> list[tuple[Any, ...]]:
        return self._rows

    def fetchmany(self, size: int) -> list[tuple[Any, ...]]:
        return self._rows[:size]

    def fetchone(self) -> tuple[Any, ...] | None:
        return next(iter(self._rows), None)


class LakeflowConnectionManager(SQLConnectionManager):
    TYPE = "lakeflow"

    @property
    def handle(self) -> Handle:
        handle: Handle = self.get_thread_connection().handle
        return handle

    @property
    def spark(self) -> Spark:
        return self.handle.spark

    def __init__(self, profile: Any, mp_context: Any) -> None:
        super().__init__(profile, mp_context)
        # `dbt debug` has only a profile, and no project.
        folder = getattr(profile, "project_root", None) or getattr(get_flags(), "PROJECT_DIR", None) or "."
        self.places = Places(str(Path(folder).resolve()), self.credentials.paths, self.credentials.kafka)
        self.event_log = event_log_of(TableName.in_catalog(self.credentials.database, self.credentials.schema))
        self.answers = Answers()
        # Whether this command has tried to connect, and whether its last try failed.
        self.was_opened = self.is_unreachable = False
        self._has_usual_dialect = False
        self._has_answered, self._cancelled = False, threading.Event()

    @property
    def credentials(self) -> LakeflowCredentials:
        credentials = self.profile.credentials
        assert isinstance(credentials, LakeflowCredentials)
        return credentials

    def open(self, connection: Connection) -> Connection:  # type: ignore[override]
        if connection.state == ConnectionState.OPEN:
            return connection
        connection.handle = self.new_handle(connection.name or "")
        connection.state = ConnectionState.OPEN
        return connection

    def new_handle(self, name: str) -> Handle:
        def log(sql: str) -> None:
            fire_event(SQLQuery(conn_name=name, sql=sql[:_LOGGED_CHARACTERS], node_info=get_node_info()))

        with dbt_errors():
            spark = Spark(self._connect, log, self.credentials.retries, self.answers)
            spark.conceal(secrets_in(self.credentials.settings.items()))
            if not self._has_usual_dialect:
                require_usual_dialect(spark)
                self._has_usual_dialect = True
            return Handle(spark, self.places, self.event_log)

    def start_early(self) -> None:
        """Let a local engine start, or the client load, while dbt parses. A failure shows again when it is needed."""

        def start() -> None:
            with suppress(Exception):
                self.credentials.connect(Path(self.places.project_folder), logger.info).close()

        if self.credentials.method == "session":
            threading.Thread(target=start, daemon=True).start()

    def _connect(self) -> Transport:
        """Waits for a server that has answered this command before, as it may be restarting."""
        credentials, self.was_opened = self.credentials, True
        is_patient = credentials.retries and self._has_answered and not self.is_unreachable
        deadline = time.monotonic() + (credentials.reconnect_timeout if is_patient else 0)
        for tries, wait in enumerate(growing_waits(sys.maxsize)):
            try:
                transport = credentials.connect(Path(self.places.project_folder), logger.info)
                break
            except LakeflowError as error:
                if not isinstance(error, Unreachable | ConnectionLost) or time.monotonic() + wait > deadline:
                    self.is_unreachable = True
                    raise
                if not tries:
                    warn(f"{error.cause} Waiting up to {credentials.reconnect_timeout:g} seconds for it to come back.")
            if self._cancelled.wait(wait):
                raise Cancelled
        self.is_unreachable, self._has_answered = False, True
        return transport

    def add_query(
        self, sql: str, auto_begin: bool = True, bindings: Any = None, *_: Any, **__: Any
    ) -> tuple[Connection, Any]:
        """dbt's would log the statement as it was written, with the secrets in its `read_kafka`."""
        connection, started = self.get_thread_connection(), time.perf_counter()
        with dbt_errors():
            cursor = connection.handle.cursor()
            cursor.execute(sql, bindings)
        fire_event(SQLQueryStatus(status="OK", elapsed=time.perf_counter() - started, node_info=get_node_info()))
        return connection, cursor

    def exception_handler(self, sql: str) -> Any:
        return dbt_errors()

    def cancel(self, connection: Connection) -> None:
        connection.handle.spark.cancel()

    def cancel_open(self) -> list[str]:
        self._cancelled.set()
        # The inherited method would open each lazy connection, only to cancel it.
        with self.lock:
            others = [c for c in self.thread_connections.values() if c is not self.get_if_exists()]
        running = [connection for connection in others if connection.state == ConnectionState.OPEN]
        for connection in running:
            self.cancel(connection)
        return [connection.name for connection in running if connection.name]

    @classmethod
    def get_response(cls, cursor: Any) -> AdapterResponse:
        return AdapterResponse(_message="OK")

    @classmethod
    def data_type_code_to_name(cls, type_code: int | str) -> str:
        return str(type_code)

    # Spark has no transactions.
    def begin(self) -> None: ...

    def commit(self) -> None: ...
