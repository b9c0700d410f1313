"""The connection that the rest of the adapter talks to."""

import uuid
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from dbt.adapters.lakeflow.config.layout import ADAPTERS_DIALECT
from dbt.adapters.lakeflow.errors import ConfigError, LakeflowError, SparkError
from dbt.adapters.lakeflow.spark.cache import MetadataCache
from dbt.adapters.lakeflow.spark.capabilities import Capabilities
from dbt.adapters.lakeflow.spark.dry_run import DryRun
from dbt.adapters.lakeflow.spark.errors import is_merge_of_padded_text
from dbt.adapters.lakeflow.spark.lasting_session import CREATES_OWN_VIEW, OWN_VIEW, LastingSession
from dbt.adapters.lakeflow.spark.transport import Result, Transport
from dbt.adapters.lakeflow.sql.dialect.evolution import without_schema_evolution
from dbt.adapters.lakeflow.sql.dialect.merges import through_views
from dbt.adapters.lakeflow.sql.effects import only_reads
from dbt.adapters.lakeflow.sql.names import Column, TableName
from dbt.adapters.lakeflow.sql.quoting import identifier, subquery, without_key_marks
from dbt.adapters.lakeflow.sql.tokens import first_word

_NEVER_WRITES = ("set", "reset", "use", "describe", "show", "select")
_AUTO_MERGE = "spark.databricks.delta.schema.autoMerge.enabled"
_OWN_VARIABLE = "__lakeflow_value"

_Value = TypeVar("_Value")


class Spark(LastingSession):
    """Runs the adapter's SQL. It shares what it learns with the run, and holds writes back in a dry run."""

    def __init__(
        self,
        connect: Callable[[], Transport],
        log: Callable[[str], None],
        retries: int = 0,
        cache: MetadataCache | None = None,
        users_settings: Iterable[str] = (),
    ) -> None:
        super().__init__(connect, log, retries, users_settings)
        self._cache = cache
        # The table that an update is writing, if that is known.
        self._updating: TableName | None = None
        self._dry_run: DryRun | None = None
        self.capabilities = Capabilities(self.cached_result)
        self._temporary_views: dict[str, str] = {}
        self._kept_views: list[str] = []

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
        setup = tuple(sql for sql in self._session_setup if not sql.startswith(CREATES_OWN_VIEW))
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
        if first_word(sql) in _NEVER_WRITES or sql.startswith(CREATES_OWN_VIEW) or only_reads(sql):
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
        name = OWN_VIEW + uuid.uuid4().hex
        self.execute(statement := f"CREATE TEMPORARY VIEW {name} {definition}")
        self._temporary_views[name] = statement
        self._session_setup.append(f"CREATE TEMPORARY VIEW {name} {after_loss or definition}")
        return name

    def kept_view(self, query: str) -> str:
        """Return a temporary view whose rows Spark caches when they are first read, until they are released."""
        name = self.temporary_view(f"AS {query}")
        self._kept_views.append(name)
        self._until_answered(f"CACHE LAZY TABLE {name}", repeatable=True)
        return name

    def release_kept_views(self) -> None:
        """Free the cached rows. They belong to the server, and may outlast the session."""
        names, self._kept_views = self._kept_views, []
        with suppress(LakeflowError):
            for name in names if self._transport else ():
                self._until_answered(f"UNCACHE TABLE IF EXISTS {name}")

    @contextmanager
    def variable(self, type_: str, query: str) -> Iterator[str]:
        """Name a query's one value, which stays on the server. Unlike a subquery, it is known while Spark plans."""
        setup = [f"DECLARE OR REPLACE VARIABLE {_OWN_VARIABLE} {type_}", f"SET VAR {_OWN_VARIABLE} = ({query})"]
        try:
            for statement in setup:
                self._until_answered(statement, repeatable=True)
                self._session_setup.append(statement)
            yield f"system.session.{_OWN_VARIABLE}"
        finally:
            self._session_setup = [statement for statement in self._session_setup if statement not in setup]

    def drop_temporary_views(self) -> None:
        """Drop the views that updates have made, on a connection that outlasts them."""
        self.release_kept_views()
        names, self._temporary_views, self._python_views = self._temporary_views, {}, set()
        self._session_setup = [setup for setup in self._session_setup if not setup.startswith(CREATES_OWN_VIEW)]
        with suppress(LakeflowError):
            for name in names if self._transport else ():
                self._until_answered(f"DROP VIEW IF EXISTS {name}")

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

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        finally:
            self.invalidate(self._updating)

    def _ask_of_settings(self, sql: str) -> Result:
        """The run asks once, except of a session whose settings may be its own."""
        return self.execute(sql) if self.has_own_settings else self.cached_result(sql)
