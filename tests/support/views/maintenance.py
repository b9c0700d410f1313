"""Keep a view up to date by its plan, and compare it with its query after each round of random changes."""

import re
from collections import Counter
from dataclasses import replace
from random import Random

from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.ivm.compile.query import compile_view
from dbt.adapters.lakeflow.ivm.operators.clock import Clock
from dbt.adapters.lakeflow.ivm.padding import Padding
from dbt.adapters.lakeflow.ivm.patches import CHANGED, GONE, NEW, OLD, next_patch, patched_rows, rows_of
from dbt.adapters.lakeflow.ivm.plan import WEIGHT, Changes, Read, Reads, part_names
from dbt.adapters.lakeflow.ivm.view import refresh_settings
from dbt.adapters.lakeflow.sql.clock import TODAY, constant, stop_clock
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood, parse
from tests.support.views.random_queries import COLUMNS, FIRST_DAY, TABLES, RandomQueries, random_row
from tests.support.views.spark_queries import TEXT_TYPES, TEXTS, SparkQueries


class Difference(AssertionError):
    pass


class Sources:
    """Each table is there as `t0`, `t0_old` and `t0_change`."""

    def __init__(self, engine, random, names, least_rows=0, text_types=None):
        """`text_types` has the type of each table's column c, which then has more kinds of text too."""
        self.engine, self.random, self.day, self.text_types = engine, random, FIRST_DAY, text_types
        self.rows = {name: self._new_rows(name, least_rows, 8) for name in names}
        for name, rows in self.rows.items():
            engine.put(name, self._columns(name), rows)

    def unchanged(self):
        tables = {TableName.of(name): Read(*[f"SELECT * FROM {name}"] * 2) for name in self.rows}
        return Reads({**tables, Clock(TODAY).table: Clock(TODAY).read(self.day, self.day)}, self.engine)

    def change(self, kinds=("none", "inserts", "mixed", "mixed", "mixed")):
        reads, yesterday = self.unchanged(), self.day
        self.day += self.random.choice((0, 1, 1, 2))
        for name in self.rows:
            if (kind := self.random.choice(kinds)) != "none":
                reads = reads.including(TableName.of(name), self._changed(name, kind == "inserts"))
        return reads.including(Clock(TODAY).table, Clock(TODAY).read(self.day, yesterday))

    def _changed(self, name, only_inserts):
        random, old = self.random, self.rows[name]
        share = 0 if only_inserts else random.choice((0.15, 0.15, 0.3, 0.5, 1))
        goes = [random.random() < share for _ in old]
        gone = [row for row, going in zip(old, goes, strict=True) if going]
        came = self._new_rows(name, only_inserts, 3) + random.sample(old, min(len(old), random.choice((0, 0, 1))))
        came += [(a, random_row(random)[1], c) for a, _, c in gone if random.random() < 0.4]
        passing = [] if only_inserts else self._new_rows(name, 0, 1)
        self.rows[name] = [row for row, going in zip(old, goes, strict=True) if not going] + came
        signed = [(*row, 1) for row in came + passing] + [(*row, -1) for row in gone + passing]
        self.engine.put(name, self._columns(name), self.rows[name])
        self.engine.put(f"{name}_old", self._columns(name), old)
        self.engine.put(f"{name}_change", (*self._columns(name), (WEIGHT, "int")), signed)
        # On Spark, some tables pass for large ones, so that the key ranges are put to the test too.
        size = 10**9 if self.engine.is_spark and random.random() < 0.3 else 0
        changes = Changes(f"SELECT * FROM {name}_change", only_inserts, small=True)
        return Read(f"SELECT * FROM {name}", f"SELECT * FROM {name}_old", changes, size)

    def _columns(self, name):
        return (*COLUMNS[:2], ("c", self.text_types[name])) if self.text_types else COLUMNS

    def _new_rows(self, name, least, most):
        count = self.random.randint(least, most)
        if not self.text_types:
            return [random_row(self.random) for _ in range(count)]
        width = int(type_[5:-1]) if (type_ := self.text_types[name]).startswith("char") else 0
        texts = [None if text is None else text.ljust(width) for text in TEXTS]
        return [random_row(self.random, texts) for _ in range(count)]


class MaintainedView:
    def __init__(self, engine, sql, reads, is_large=lambda: False):
        """`is_large` is asked before each write, of a stage and of the view."""
        self.engine, self.stages, self.version, self.statements = engine, {}, 0, []
        self._is_large, self._bases, self._patches = is_large, {}, {}
        padding = Padding(engine.declared_columns_of, [f"SELECT * FROM {name}" for name in TABLES if name in sql])
        parsed = parse(stop_clock(sql, (), str))
        for key, value in refresh_settings(parsed).items() if engine.is_spark else ():
            engine.rows(f"SET {key}={value}")
        self.plan = plan = compile_view(parsed.exact_tree, reads, engine.columns_of, padding=padding)
        self.columns = plan.columns()
        if engine.is_spark and plan.last:
            # A temporary view takes no MERGE. So the last stage is kept too, and its change is applied here.
            self.plan = replace(plan, stages={**plan.stages, plan.last.name: plan.last.stored}, last=None)
        query = self.plan.built(reads, lambda name, rows: self._store(name, f"SELECT *, 0 FROM ({rows}) AS built"))
        if engine.is_spark:
            self.rows = Counter(engine.rows(query))
        else:
            engine.store("the_view", query)
            self.rows = Counter(engine.rows("SELECT * FROM the_view"))

    def refresh(self, reads):
        self.version, self.statements = self.version + 1, []
        quiet = {name: replace(read, old=read.new, changes=None) for name, read in self.stages.items()}
        patchable = [name for name in quiet if self._is_large()]
        reads = self.plan.refresh_stages(reads, quiet, lambda name, s: self._store(name, s.sql, s.keys), patchable)
        if not reads.changed(self.plan.tables):
            return
        if self.engine.is_spark:
            for *row, weight in self.engine.rows(self.plan.root.changes(reads).sql):
                self.rows[tuple(row)] += weight
            self.rows = Counter({row: count for row, count in self.rows.items() if count})
        else:
            step = self.plan.write(reads, "the_view", "SELECT * FROM the_view", self.columns, self._is_large())
            self.statements.append(step.sql)
            self.engine.rows(self.statements[-1])
            self.rows = Counter(self.engine.rows("SELECT * FROM the_view"))

    def _store(self, name, query, keys=()):
        if keys and self._patches[name]:
            query = next_patch(query, self._patches[name], keys, self.plan.stages[name].width)
        table = f"stage{list(self.plan.stages).index(name) + 1}_v{self.version}"
        names = ", ".join((*part_names(self.plan.stages[name].width), WEIGHT))
        self.statements.append(f"CREATE TABLE {table} AS {query}")
        self.engine.store(table, f"SELECT * FROM ({query}) AS stage({names})")
        weights = {weight for (weight,) in self.engine.rows(f"SELECT {WEIGHT} FROM {table}")} - {0, GONE}
        self._bases[name], self._patches[name] = (self._bases[name], table) if keys else (table, None)
        if keys:
            new, old = (patched_rows(self._bases[name], table, keys, each) for each in (NEW, OLD))
        else:
            new, old = (rows_of(table, each) for each in (NEW, OLD))
        changes = Changes(f"SELECT * FROM {table} WHERE {WEIGHT} IN {CHANGED}", only_inserts=weights == {1}, small=True)
        self.stages[name] = Read(new, old, changes if weights else None, is_patched=self.engine.is_spark and bool(keys))
        return self.stages[name]


def recompute(sql, sources):
    return Counter(sources.engine.recomputed(sql.replace("current_date", constant(TODAY, sources.day))))


def check(view, sql, sources):
    expected = recompute(sql, sources)
    if view.rows != expected:
        raise Difference(f"{sql}\nsources: {sources.rows} {sources.text_types}\nview: {view.rows}\nquery: {expected}")


def run_case(engine, seed, rounds, having=""):
    """Whether the result ever changed. A seed replays its case, whose SQL matches the pattern `having`."""
    random = Random(seed)
    while True:
        sql = (SparkQueries if engine.is_spark else RandomQueries)(random).query(random.choice((1, 2, 2, 3)))
        if not re.search(having, sql):
            continue
        text_types = _text_types(random) if engine.is_spark else None
        sources = Sources(engine, random, [name for name in TABLES if name in sql], text_types=text_types)
        try:
            first_result = recompute(sql, sources)
        except SparkError:
            continue  # Each engine refuses some correlated subqueries, so there is nothing to compare with.
        try:
            return follow(sql, sources, first_result, rounds, f"seed {seed}")
        except AssertionError as error:
            if not _is_recomputed_by_design(sql, error.__cause__):
                raise


def _is_recomputed_by_design(sql, cause):
    """Three of the generated shapes are, so they do not count."""
    is_regrouped = "would change" in str(cause) and "= 1 is null" in sql
    return isinstance(cause, NotUnderstood) and (is_regrouped or "over a char(n)" in str(cause))


def _text_types(random):
    usual = random.choice(TEXT_TYPES)
    return {name: usual if random.random() < 0.8 else random.choice(TEXT_TYPES) for name in TABLES}


def follow(sql, sources, first_result, rounds, label):
    engine, results = sources.engine, [first_result]
    try:
        # With dice of its own, so that a seed's query and changes do not depend on its plan.
        dice = Random(label)
        view = MaintainedView(engine, sql, sources.unchanged(), lambda: dice.random() < 0.7)
        for _ in range(rounds):
            view.refresh(sources.change())
            check(view, sql, sources)
            results.append(Counter(view.rows))
    except Difference as difference:
        raise Difference(f"{label}: {difference}") from None
    except Exception as error:
        kind = Difference if "the table lacks a row" in str(error).partition("SELECT")[0] else AssertionError
        raise kind(f"{label}: {sql}") from error
    return any(result != results[0] for result in results)
