"""The connection that the rest of the adapter talks to."""

import re
import time
import uuid
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from dbt.adapters.lakeflow.config.layout import ADAPTERS_DIALECT
from dbt.adapters.lakeflow.config.profile.secrets import secrets_in
from dbt.adapters.lakeflow.errors import Cancelled, ConfigError, ConnectionLost, LakeflowError, SparkError
from dbt.adapters.lakeflow.spark.cache import MetadataCache
from dbt.adapters.lakeflow.spark.capabilities import Capabilities
from dbt.adapters.lakeflow.spark.dialect import execute_translated
from dbt.adapters.lakeflow.spark.dry_run import DryRun
from dbt.adapters.lakeflow.spark.errors import is_merge_of_padded_text, needs_plain_parquet_reader
from dbt.adapters.lakeflow.spark.settings import Settings
from dbt.adapters.lakeflow.spark.transport import Result, Transport
from dbt.adapters.lakeflow.spark.waits import growing_waits
from dbt.adapters.lakeflow.sql.dialect.evolution import without_schema_evolution
from dbt.adapters.lakeflow.sql.dialect.merges import through_views
from dbt.adapters.lakeflow.sql.effects import only_reads, only_sets_up_session
from dbt.adapters.lakeflow.sql.names import Column, TableName
from dbt.adapters.lakeflow.sql.quoting import identifier, literal, subquery, without_key_marks, without_keys
from dbt.adapters.lakeflow.sql.tokens import first_word, is_script

if TYPE_CHECKING:
    from dbt.adapters.lakeflow.spark.python.model import PythonModel

_VECTORIZED = "spark.sql.parquet.enableVectorizedReader"
# The adapter often asks just to learn this, and a stack trace adds nothing to it.
_PLAIN_ANSWERS = ("TABLE_OR_VIEW_NOT_FOUND", "SCHEMA_NOT_FOUND", "UNRESOLVED_COLUMN")
_NEVER_WRITES = ("set", "reset", "use", "describe", "show", "select")
_RUNS_NO_JOB = re.compile(r"USE |SHOW |DESCRIBE (?!HISTORY|DETAIL)|DROP ")
# What an idle model sends. None of it leaves anything in its session.
_ONLY_LOOKS = re.compile(r"DESCRIBE (HISTORY|TABLE EXTENDED) |SHOW (TABLES|VIEWS) |USE |SET( `[^`]*`)?$")
_SETTING = re.compile(r"(?is)\bset\s+([^=]+)=\s*['\"`]?(.*?)['\"`;\s]*$")
_AUTO_MERGE = "spark.databricks.delta.schema.autoMerge.enabled"
_OWN_VIEW = "__lakeflow_view_"
_OWN_VARIABLE = "__lakeflow_value"
_CREATES_OWN_VIEW = f"CREATE TEMPORARY VIEW {_OWN_VIEW}"
_NEVER_COMMITS = (_CREATES_OWN_VIEW, "DROP TABLE IF EXISTS ")

_Value = TypeVar("_Value")


class Spark:
    """A connection to Spark. After a loss it opens a new one, with the same settings and temporary views.

    A statement is sent again only if that cannot write anything twice.
    """

    def __init__(
        self,
        connect: Callable[[], Transport],
        log: Callable[[str], None],
        retries: int = 0,
        cache: MetadataCache | None = None,
        users_settings: Iterable[str] = (),
    ) -> None:
        self._cache = cache
        # The table that an update is writing, if that is known.
        self._updating: TableName | None = None
        self._dry_run: DryRun | None = None
        self.capabilities = Capabilities(self.cached_result)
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
        self._temporary_views: dict[str, str] = {}
        self._kept_views: list[str] = []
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

    def add_python_view(self, name: str, file: str) -> None:
        """Note a temporary view that a model's file has made in `python_session`, so that it is dropped in time."""
        self._temporary_views[name] = f"-- {name} is computed by {file}"
        self._python_views.add(name)

    def has_python_view(self, name: str) -> bool:
        return name in self._python_views

    def cached(self, table: TableName | None, key: Hashable, load: Callable[[], _Value]) -> _Value:
        """Return what the run has learnt of a table under this key, or else load it.

        Only sessions with the same settings share it, as those decide what a name means and how a time is shown.
        """
        if self._cache is None:
            return load()
        setup = tuple(sql for sql in self._session_setup if not sql.startswith(_CREATES_OWN_VIEW))
        passing = tuple(item for settings in self._settings.passing for item in settings.items())
        return self._cache.get(table, (key, setup, passing), load)

    def cached_result(self, sql: str, no_codegen: bool = False) -> Result:
        """Run a query once for the whole run. No update may change its result, as when it names table versions."""
        return self.cached(None, sql, partial(self.execute, sql, no_codegen))

    def invalidate(self, table: TableName | None = None) -> None:
        """Forget what the run has learnt of a table, or of all."""
        if self._cache:
            self._cache.invalidate(table)

    @contextmanager
    def updating(self, table: TableName) -> Iterator[None]:
        """Declare that the writes inside go to this table and its hidden ones, so that others stay cached."""
        self._updating = table
        try:
            yield
        finally:
            self._updating = None
            self.release_kept_views()

    @contextmanager
    def dry_run(self) -> Iterator[list[str]]:
        """Hold back every write inside. The list that this gives has them, without secrets, once the block ends."""
        dry_run, statements = DryRun(), list[str]()
        self._dry_run = dry_run
        try:
            yield statements
        finally:
            self._dry_run = None
            statements += (without_key_marks(self._concealed(sql)) for sql in dry_run.statements)

    @property
    def is_dry_run(self) -> bool:
        return self._dry_run is not None

    def stand_in(self, table: TableName, query: str) -> None:
        """In a dry run, let later queries read `query` where they name a table that was not created."""
        if self._dry_run:
            self._dry_run.stand_ins[table] = self.temporary_view(f"AS SELECT * FROM {subquery(query)}")

    def execute(self, sql: str, no_codegen: bool = False, repeatable: bool = False) -> Result:
        """Run a statement. `no_codegen` suits one that touches few rows, and a `repeatable` write may run twice."""
        if first_word(sql) in _NEVER_WRITES or sql.startswith(_CREATES_OWN_VIEW) or only_reads(sql):
            read = self._dry_run.with_stand_ins(sql) if self._dry_run else sql
            return self._until_answered(read, no_codegen, repeatable)
        plain = None if self._grammar.has_schema_evolution else without_schema_evolution(sql)
        if self._dry_run:
            self._dry_run.hold_back(plain or sql, self._temporary_views)
            return Result([], [])
        # With this setting, Delta adds the columns in the same commit all the same.
        with self._writing(), self.settings(self.unless_set({_AUTO_MERGE: ("false", "true")}) if plain else {}):
            try:
                return self._until_answered(plain or sql, no_codegen, repeatable)
            except SparkError as error:
                if first_word(sql) != "merge" or not is_merge_of_padded_text(error):
                    raise
            merge = through_views(sql, lambda query: self.temporary_view(f"AS {query}"))
            return self._until_answered(merge, no_codegen, repeatable)

    def temporary_view(self, definition: str, after_loss: str | None = None) -> str:
        """Create a temporary view, and return its name. `definition` is what follows the name in the statement.

        `after_loss` takes its place in a new session, where it might no longer mean the same.
        """
        name = _OWN_VIEW + uuid.uuid4().hex
        self.execute(statement := f"CREATE TEMPORARY VIEW {name} {definition}")
        self._temporary_views[name] = statement
        self._session_setup.append(f"CREATE TEMPORARY VIEW {name} {after_loss or definition}")
        return name

    def kept_view(self, query: str) -> str:
        """Return a temporary view whose rows Spark caches when they are first read, until they are released."""
        name = self.temporary_view(f"AS {query}")
        self._kept_views.append(name)
        self._until_answered(f"CACHE LAZY TABLE {name}", no_codegen=False, repeatable=True)
        return name

    def release_kept_views(self) -> None:
        """Free the cached rows. They belong to the server, and may outlast the session."""
        names, self._kept_views = self._kept_views, []
        with suppress(LakeflowError):
            for name in names if self._transport else ():
                self._until_answered(f"UNCACHE TABLE IF EXISTS {name}", no_codegen=False, repeatable=False)

    @contextmanager
    def variable(self, type_: str, query: str) -> Iterator[str]:
        """Name a query's one value, which stays on the server. Unlike a subquery, it is known while Spark plans."""
        setup = [f"DECLARE OR REPLACE VARIABLE {_OWN_VARIABLE} {type_}", f"SET VAR {_OWN_VARIABLE} = ({query})"]
        try:
            for statement in setup:
                self._until_answered(statement, no_codegen=False, repeatable=True)
                self._session_setup.append(statement)
            yield f"system.session.{_OWN_VARIABLE}"
        finally:
            self._session_setup = [statement for statement in self._session_setup if statement not in setup]

    def drop_temporary_views(self) -> None:
        """Drop the views that updates have made, on a connection that outlasts them."""
        self.release_kept_views()
        names, self._temporary_views, self._python_views = self._temporary_views, {}, set()
        self._session_setup = [setup for setup in self._session_setup if not setup.startswith(_CREATES_OWN_VIEW)]
        with suppress(LakeflowError):
            for name in names if self._transport else ():
                self._until_answered(f"DROP VIEW IF EXISTS {name}", no_codegen=False, repeatable=False)

    def repeat_on_reconnect(self, sql: str) -> None:
        """Keep a user's SET, USE or temporary view in force over a new connection."""
        self._settings.users_own.update(key.strip("`\t\n ") for key, _ in _SETTING.findall(sql))
        self._session_setup = [*(setup for setup in self._session_setup if setup != sql), sql]

    def row(self, sql: str, no_codegen: bool = False) -> tuple[Any, ...]:
        return self.execute(sql, no_codegen).rows[0]

    def count(self, query: str) -> int:
        return int(self.row(f"SELECT count(*) FROM {subquery(query)}")[0])

    def has_rows(self, query: str) -> bool:
        return bool(self.execute(f"SELECT 1 FROM {subquery(query)} LIMIT 1").rows)

    def columns_of(self, query: str) -> list[Column]:
        rows = self.execute(f"DESCRIBE QUERY SELECT * FROM {subquery(query)}").rows
        return [Column(name, type_) for name, type_, _ in rows]

    def declared_columns_of(self, query: str) -> list[Column]:
        """Return a query's columns with char(n) and varchar(n), as a table made from it would have them. Slower."""
        view = self.temporary_view(f"AS {query}")

        def declared(name: str, shown: str) -> str:
            if self._grammar.describes_padding or "string" not in shown:
                return shown
            return str(dict(self.execute(f"DESCRIBE {view} {identifier(name)}").rows)["data_type"])

        return [Column(name, declared(name, type_)) for name, type_, _ in self.execute(f"DESCRIBE {view}").rows]

    def setting(self, key: str) -> str:
        return str(self._ask_of_settings(f"SET {identifier(key)}").rows[0][1])

    def changed_settings(self) -> dict[str, str]:
        """Return the settings that the server or anyone else has set."""
        return dict(self._ask_of_settings("SET").rows)

    def require_usual_dialect(self) -> None:
        """Refuse a session in which the adapter's SQL would mean something else."""
        for key, needed in ADAPTERS_DIALECT.items():
            if (found := self.setting(key)).lower() != needed:
                raise ConfigError(
                    f"This session has {key}={found}, under which the adapter's SQL would load other rows.",
                    f"Set it to {needed} in the profile's `server_side_parameters`, and not otherwise in a hook.",
                )

    def unless_set(self, settings: Mapping[str, tuple[object, object]]) -> dict[str, str]:
        """Return our values for the settings that the user has left alone, given each one's default and our value."""
        return {key: str(ours) for key, (default, ours) in settings.items() if self.setting(key) == str(default)}

    def configure(self, settings: Mapping[str, str]) -> None:
        """Apply settings for as long as the connection lasts."""
        self.conceal(secrets_in(settings.items()))
        for key, value in settings.items():
            if self._settings.lasting.get(key) != value:
                self.execute(statement := self._settings.statement(key, value))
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

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        finally:
            self.invalidate(self._updating)

    def _until_answered(self, sql: str, no_codegen: bool, repeatable: bool) -> Result:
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

    def _ask_of_settings(self, sql: str) -> Result:
        """The run asks once, except of a session whose settings may be its own."""
        return self.execute(sql) if self.has_own_settings else self.cached_result(sql)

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
