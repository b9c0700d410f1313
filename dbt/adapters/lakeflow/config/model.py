"""A model of one of the four materializations, or a `table` with rules, validated."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial

from dbt.adapters.lakeflow.config import limits, options, values
from dbt.adapters.lakeflow.config.apply_changes import ChangesSpec, read_changes_spec
from dbt.adapters.lakeflow.config.contracts import Constraint, Contract
from dbt.adapters.lakeflow.config.copy_into import CopySpec, read_copy_spec
from dbt.adapters.lakeflow.config.databricks import INERT_KEYS, PROTECTING_KEYS
from dbt.adapters.lakeflow.config.incremental import refuse_incremental_configs
from dbt.adapters.lakeflow.config.kinds import ACCUMULATING_KINDS, KINDS
from dbt.adapters.lakeflow.config.layout import Layout, read_layout, read_spark_conf
from dbt.adapters.lakeflow.config.mistakes import Mistakes
from dbt.adapters.lakeflow.config.other_adapters import KEYS_OF_OTHER_ADAPTERS, without_foreign_layout
from dbt.adapters.lakeflow.config.python import PythonCode
from dbt.adapters.lakeflow.config.rules import Rule, casts_of
from dbt.adapters.lakeflow.config.values import Config
from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.sql.dialect.databricks import in_spark_dialect
from dbt.adapters.lakeflow.sql.dialect.hints import with_hints_in_place
from dbt.adapters.lakeflow.sql.extensions.samples import with_limits_inside
from dbt.adapters.lakeflow.sql.lineage import Lineage
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.tokens import fingerprint, normalized_tokens, without_terminator
from dbt.adapters.lakeflow.wording import a

# The definition in the checkpoints of databricks_copy_into.
OPERATION = "operation"

KEYS_OF_DBT = (
    *("enabled", "alias", "schema", "database", "tags", "meta", "group", "materialized", "persist_docs"),
    *("pre-hook", "post-hook", "pre_hook", "post_hook", "quoting", "column_types", "full_refresh", "grants"),
    *("unique_key", "on_schema_change", "contract", "docs", "access", "packages"),
    *("incremental_strategy", "batch_size", "lookback", "begin", "event_time", "concurrent_batches"),
    *("freshness", "static_analysis", "sql_header", "options", "clustered_by", "buckets"),
)
_KNOWN_KEYS = (
    *(name for group in options.MODEL_GROUPS for name in group.names),
    *(*KEYS_OF_DBT, *INERT_KEYS, *PROTECTING_KEYS, *KEYS_OF_OTHER_ADAPTERS, "persist_constraints"),
)


@dataclass(frozen=True)
class Docs:
    """What `persist_docs` asks to store; None leaves the table's comment alone."""

    table: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ModelSpec:
    """A model's SQL and configs, validated and free of dbt's types."""

    name: str
    kind: str
    table: TableName
    sql: str
    # Those that are evaluated for each row, and those that are checked on the table as the commit would leave it.
    rules: tuple[Rule, ...] = ()
    checks: tuple[Rule, ...] = ()
    # The names in `deduplicate_by`. Under a watermark, they move into its SQL.
    deduplicate_by: tuple[str, ...] = ()
    # In a unit test, whose query has lost its watermark: the event time by which a key's first row is picked.
    first_by: str | None = None
    contract: Contract | None = None
    layout: Layout = field(default_factory=Layout)
    docs: Docs = field(default_factory=Docs)
    # Every column in schema.yml, with its `data_type` if it has one.
    declared_types: Mapping[str, str | None] = field(default_factory=dict)
    full_refresh: bool = False
    allow_data_loss: bool = False
    # Whether the user vouches that its input has none of the rows that were erased from it.
    has_erased_input: bool = False
    refresh_policy: str = "auto"
    frozen_where: str | None = None
    # The `unique_key` by which a frozen row is known.
    frozen_key: tuple[str, ...] = ()
    # Of a `table`: whether each run builds it, and a hash of all that the project says of it besides its SQL.
    always_rebuild: bool = False
    declaration: str = ""
    description: str = ""
    # The names of the tables that dbt knows it to read.
    inputs: tuple[str, ...] = ()
    # The models whose rows it gets, also through views and `incremental` models.
    parents: tuple[TableName, ...] = ()
    # The models that it reads, also through views, and that each run replaces.
    replaced_inputs: tuple[TableName, ...] = ()
    # The models of the four kinds that read it, however indirectly.
    downstream_models: int = 0
    # For the materialized view that a streaming table with an open-ended aggregate is run as.
    stands_for_stream: bool = False
    # For a hidden table that keeps the input of such a view: the user's query, with this table in the input's place.
    reader_sql: str | None = None
    excluded_files: tuple[str, ...] = ()
    on_file_change: str = "stop"
    copy: CopySpec | None = None
    changes: ChangesSpec | None = None
    renamed_from: TableName | None = None
    # By the name of a column, its `renamed_from`.
    former_columns: Mapping[str, str] = field(default_factory=dict)
    adopts_existing: bool = False
    # For `dbt-lakeflow reset`, which may find no valid checkpoint.
    is_being_reset: bool = False
    # Its `sql_header`, which its connection has run first.
    header: str | None = None
    # --empty or --sample, if the run has one.
    sample_flag: str | None = None
    # Set by `on_schema_change: fail`.
    has_fixed_columns: bool = False
    max_lag: timedelta | None = None
    # Of a model that is written in Python. Its `sql` has its streams only once its function has been called.
    python: PythonCode | None = None

    @property
    def sample_run(self) -> str | None:
        """The flag under which an existing table is left alone. A `table` is built anew under it, as dbt does."""
        return self.sample_flag if self.kind in KINDS else None

    @property
    def is_operation(self) -> bool:
        """Whether it is a call of databricks_copy_into, which leaves the table to its owner."""
        return self.copy is not None and self.copy.is_operation

    @property
    def data_hash(self) -> str:
        """A hash that changes with whatever decides the rows, and with nothing else."""
        if self.is_operation:
            return OPERATION
        return fingerprint(
            normalized_tokens(f"{self.header or ''}\n{self.sql}"),
            sorted((r.name, r.condition, r.action, r.where or "", r.fail_above or "") for r in self.rules),
            {name: type_ for name, type_ in self.declared_types.items() if type_},
            self.copy and self.copy.format_options,
            self.changes and (self.changes.deletes, self.changes.truncates, self.changes.stored.normalized),
            *self.deduplicate_by,
        )

    @property
    def constraints(self) -> tuple[Constraint, ...]:
        return self.contract.constraints if self.contract else ()

    @property
    def enforced_rules(self) -> tuple[Rule, ...]:
        """The rules that are evaluated before a result is written.

        If all only count, the table can be counted afterwards.
        """
        counts_later = self.kind not in ACCUMULATING_KINDS and all(rule.only_counts for rule in self.rules)
        return () if counts_later else self.rules

    @property
    def removing_keys(self) -> int:
        """How many keys may leave a row out because of another."""
        return bool(self.deduplicate_by) + sum(bool(rule.key and rule.removes_rows) for rule in self.rules)

    @property
    def keeps_first_rows(self) -> bool:
        return self.removing_keys > 0

    @property
    def has_keys(self) -> bool:
        return bool(self.deduplicate_by) or any(rule.key for rule in self.rules)

    @property
    def text_columns(self) -> frozenset[str]:
        return text_columns(self.sql, self.rules)

    @property
    def types_of_input_columns(self) -> dict[str, str]:
        """The declared types of the columns that the query passes on, by their names in its input."""
        declared = {name: type_ for name, type_ in self.declared_types.items() if type_}
        lineage = Lineage(self.sql)
        # The type of a column that has another name in the files must not reach the query's other uses of it.
        renamed = {
            old: type_ for name, type_ in declared.items() for old in lineage.origins(name) if lineage.uses(old) == 1
        }
        return renamed | self.passed_on(declared)

    def passed_on(self, types: Mapping[str, str]) -> dict[str, str]:
        """Return those of these columns that the query takes from its input, rather than computes."""
        lineage = Lineage(self.sql)
        return {name: type_ for name, type_ in types.items() if name.lower() in lineage.origins(name)}

    def with_former_names(self) -> "ModelSpec":
        """Return it as its configs were before its columns were renamed."""
        former = {new.lower(): old for new, old in self.former_columns.items()}
        partition_by = tuple(former.get(name.lower(), name) for name in self.layout.partition_by)
        changes = self.changes and self.changes.with_names(former)
        return replace(self, layout=replace(self.layout, partition_by=partition_by), changes=changes)

    @property
    def fixed_settings(self) -> dict[str, str]:
        """A hash for each config that only a rebuild can change."""
        settings: dict[str, object] = {"partition_by": [name.lower() for name in self.layout.partition_by]}
        if self.changes:
            settings |= {
                **self.changes.fixed_settings,
                "sequence_by": list(map(normalized_tokens, self.changes.sequence_by)),
            }
        return {key: fingerprint(value) for key, value in settings.items()}


def read_model_spec(
    name: str,
    table: TableName,
    sql: str,
    config: Config,
    *,
    kind: str,
    rules: Sequence[Rule],
    contract: Contract | None,
    docs: Docs,
    declared_types: Mapping[str, str | None],
    full_refresh: bool,
    allow_data_loss: bool,
    sample_flag: str | None = None,
    written: Collection[str] = (),
) -> ModelSpec:
    """Validate a model's config, and return its spec. `written` has the keys of the configs that the user has set."""
    _check(config, kind, table, rules, written)
    sql = with_hints_in_place(without_terminator(in_spark_dialect(sql)))
    return ModelSpec(
        name=name,
        kind=kind,
        table=table,
        sql=with_limits_inside(sql, sample_flag == "--empty") if sample_flag and kind in ACCUMULATING_KINDS else sql,
        rules=tuple(rule for rule in rules if not _is_check(rule, kind)),
        checks=tuple(rule for rule in rules if _is_check(rule, kind)),
        deduplicate_by=tuple(options.DEDUPLICATE_BY.read(config)),
        contract=contract,
        layout=read_layout(config, table),
        docs=docs,
        declared_types=declared_types if kind in ("copy_into", "streaming_table") else {},
        full_refresh=full_refresh,
        allow_data_loss=allow_data_loss,
        refresh_policy=options.REFRESH_POLICY.read(config),
        frozen_where=options.FROZEN_WHERE.read(config),
        frozen_key=values.column_names(config, "unique_key") if _has_frozen_key(config) else (),
        always_rebuild=options.ALWAYS_REBUILD.read(config),
        excluded_files=options.EXCLUDE_FILES.read(config),
        on_file_change=options.ON_FILE_CHANGE.read(config),
        copy=read_copy_spec(config) if kind == "copy_into" else None,
        changes=read_changes_spec(config) if kind == "apply_changes" else None,
        renamed_from=_old_name(config, table),
        adopts_existing=options.ADOPT_EXISTING.read(config),
        header=values.optional_text(config, "sql_header"),
        sample_flag=sample_flag,
        max_lag=options.MAX_LAG.read(config),
        has_fixed_columns=kind in ACCUMULATING_KINDS and config.get("on_schema_change") == "fail",
    )


def _is_check(rule: Rule, kind: str) -> bool:
    """The rows of `apply_changes` are events. A view's rows must be stored twice to be numbered, but not to fail."""
    is_of_the_table = kind == "apply_changes" or (kind == "materialized_view" and rule.action == "fail")
    return rule.aggregates or (is_of_the_table and rule.key is not None)


def _refuse_removal_by_key(rules: Sequence[Rule]) -> None:
    for rule in rules:
        if rule.key and (rule.removes_rows or rule.fail_above):
            raise ConfigError(
                f"The rule {rule.name} is checked on the table of an apply_changes, whose rows follow from all events.",
                "Set its `on_violation` to warn or fail, with no `fail_above`.",
            )


def _check(config: Config, kind: str, table: TableName, rules: Sequence[Rule], written: Collection[str]) -> None:
    """Raise one error for all the mistakes in a model's config."""
    mistakes, config = Mistakes(), without_foreign_layout(config)
    values.find_near_misses(config, _KNOWN_KEYS, mistakes)
    for group in options.MODEL_GROUPS:
        if group.only_for in (None, kind) and group is not options.INCREMENTAL:
            group.check(config, mistakes)
        elif group.only_for:
            for key in (key for key in group.names if config.get(key) is not None):
                mistakes.add(
                    f"`{key}` has no meaning for {a(kind)}.", f"Remove it, or make the model {group.only_for}."
                )
    advice = "Join conditions with AND, or leave some to `dbt test` on a model downstream."
    checks: list[Callable[[], object]] = [
        partial(limits.RULES.check, len(rules), "It", advice),
        partial(values.choice, config, "file_format", ("delta",), "delta"),
        partial(read_layout, config, table),
        partial(read_spark_conf, config),
        partial(_old_name, config, table),
        partial(refuse_frozen_region, config),
    ]
    if kind in ACCUMULATING_KINDS:
        checks.append(partial(refuse_incremental_configs, config, kind, written))
    else:
        checks.append(partial(refuse_exclusions, config))
    if kind == "copy_into":
        checks.append(partial(read_copy_spec, config))
    if kind == "apply_changes":
        checks += [partial(read_changes_spec, config), partial(_refuse_removal_by_key, rules)]
    for check in checks:
        with mistakes.collecting():
            check()
    mistakes.raise_if_any()


def text_columns(sql: str, rules: Sequence[Rule]) -> frozenset[str]:
    """Return the columns of files, in lower case, that are read as text so that `expect_type` sees every value."""
    plain = [cast.column for cast in casts_of(rules).values() if not cast.is_nested]
    return frozenset().union(*map(Lineage(sql).origins, plain))


def refuse_exclusions(config: Config) -> None:
    if config.get("exclude_files"):
        raise ConfigError(
            f"`exclude_files` has no meaning for {a(config['materialized'])}.", "Pick the files with a glob instead."
        )


def refuse_frozen_region(config: Config) -> None:
    kind = config.get("materialized", "materialized_view")
    if options.FROZEN_WHERE.read(config) and kind != "materialized_view":
        raise ConfigError(f"`frozen_where` has no meaning for {a(kind)}.", "Make the model a materialized_view.")


def _has_frozen_key(config: Config) -> bool:
    return bool(options.FROZEN_WHERE.read(config) and config.get("unique_key"))


def _old_name(config: Config, table: TableName) -> TableName | None:
    name = options.RENAMED_FROM.read(config)
    if name is not None and not re.fullmatch(r"\w+", name):
        raise ConfigError(
            f"`renamed_from` cannot be '{name}'.", "Give the old table's name alone: Spark renames within a schema."
        )
    # A versioned model, or one with an alias, may keep its table.
    return None if name is None or name.lower() == table.name else table.schema.child(name.lower())
