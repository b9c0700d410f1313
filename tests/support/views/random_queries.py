"""Random queries that Spark and DuckDB read alike, and that have one right result.

Every table and every query has the columns a, b (whole numbers) and c (text), so that any can feed any other.
"""

TABLES = ("t0", "t1", "t2")
COLUMNS = (("a", "bigint"), ("b", "bigint"), ("c", "string"))
# The clock's first day, 2026-01-01.
FIRST_DAY = 20454

_ADDITIVE = (
    "count(*)",
    "count({b})",
    "sum({b})",
    "sum({a} * {b})",
    "sum({b}) filter (where {a} > 0)",
    "count(*) filter (where {c} = 'x')",
    "cast(floor(avg({b}) * 6) as bigint)",
    "cast(sum(cast({b} * 0.25 as decimal(12, 2))) * 4 as bigint)",
    "sum({b}) - count({a})",
)
_OTHER_AGGREGATES = (
    "min({b})",
    "max({b})",
    "max({b}) - min({a})",
    "count(distinct {b})",
    "sum(distinct {b})",
    "cast(sum(cast({b} as double) / 2) * 2 as bigint)",
    "cast(median({b}) * 2 as bigint)",
)
_WINDOWS = (
    "row_number() over ({by} order by a, b, c)",
    "rank() over ({by} order by b)",
    "dense_rank() over ({by} order by b desc)",
    "sum(b) over ({by})",
    "sum(b) over ({by} order by b)",
    "count(*) over ({by} order by a, b, c rows between 1 preceding and current row)",
    "max(a) over ({by})",
)


def random_row(random, texts=(None, *"xxyz")):
    return (
        random.choice((None, 0, 1, 1, 2, 3)),
        random.choice((None, -1, 0, 1, 2, 2, 5)),
        random.choice(texts),
    )


class RandomQueries:
    on_spark = False

    def __init__(self, random):
        self.random, self.aliases = random, 0

    def query(self, depth):
        operators = (
            *(self._clock_in_a_value, self._pivot, self._bracketed, self._lateral),
            *(self._projection, self._explode, self._clock, self._cte, self._distinct, self._limit),
            *(self._set_operation, self._window, self._grouping_sets) * 2,
            *(self._join, self._group, self._subquery) * 4,
        )
        return self.pick(*operators)(depth - 1)

    def pick(self, *choices):
        return self.random.choice(choices)

    def maybe(self, text, chance=0.3):
        return text if self.random.random() < chance else ""

    def _relation(self, depth):
        """Its SQL and its alias."""
        self.aliases += 1
        alias = f"r{self.aliases}"
        nested = depth > 0 and self.random.random() < 0.6
        return f"{f'({self.query(depth)})' if nested else self.pick(*TABLES)} {alias}", alias

    def _test(self, x):
        return self.pick(
            f"{x}.b > 0",
            f"{x}.a <> 1",
            f"{x}.c is not null",
            f"({x}.a is null or {x}.b < 2)",
            f"{x}.c in ('x', 'y')",
            f"{x}.a <= {x}.b",
        )

    def _where(self, x):
        return self.maybe(f" where {self._test(x)}")

    def _link(self, x, y):
        return self.pick(
            *[f"{x}.a = {y}.a"] * 4,
            f"{x}.a = {y}.b",
            f"{x}.c = {y}.c and {x}.a = {y}.a",
            f"{x}.a <=> {y}.a",
            f"{x}.a = {y}.a and {x}.b < {y}.b",
            f"{x}.b < {y}.b",
            f"({x}.a = {y}.a or {x}.c = {y}.c)",
        )

    def _projection(self, depth):
        source, x = self._relation(depth)
        items = self.pick(
            "*",
            f"{x}.*",
            "b as a, a as b, c",
            "a % 2 as a, coalesce(b, 0) + 1 as b, upper(c) as c",
            "a, case when c = 'x' then b end as b, c",
        )
        if self.random.random() < 0.2:
            return f"select p as a, q as b, c from (select a + 1 as p, p * b as q, c from {source}) chained"
        return f"select {items} from {source}{self.maybe(f' where {self._test(x)}', 0.7)}"

    def _explode(self, depth):
        source, x = self._relation(depth)
        return self.pick(
            f"select a, explode(array(a, b)) as b, c from {source}",
            f"select {x}.a, item as b, c from {source} lateral view explode(array(b, 1)) items as item where item <> 2",
        )

    def _clock(self, depth):
        source, x = self._relation(depth)
        recent = self.pick(
            "date '2026-01-01' + cast(a as int) >= current_date - 1",
            "date '2026-01-01' + cast(b as int) < current_date",
            f"(date '2026-01-01' + cast(a as int) = current_date or {self._test(x)})",
        )
        return self.pick(
            f"select * from {source} where {recent}",
            f"select a, sum(b) as b, c from {source} where {recent} group by a, c",
        )

    def _clock_in_a_value(self, depth):
        source, x = self._relation(depth)
        today = "cast(day(current_date) as bigint)"
        age = self.pick(f"coalesce(b, {today})", f"a - {today}", f"case when c = 'x' then {today} else b end")
        ranked = f"select a, coalesce(max(b) over (partition by c), {today}) as w, c from {source}"
        return self.pick(
            f"select a, {age} as b, c from {source}{self._where(x)}",
            f"select a, {today} as b, c from {source}{self._where(x)}",
            f"select * from (select a, {today} as b, c from {source}) stamped where {self._test('stamped')}",
            f"select a, sum({age}) as b, c from {source} group by a, c",
            f"select sum(b) as a, {today} as b, c from {source} group by c",
            f"select p as a, q as b, c from (select a + 1 as p, p * {today} as q, c from {source}) chained",
            f"select a, w as b, c from ({ranked}{self.maybe(' qualify w > 1')}) ranked",
        )

    def _pivot(self, depth):
        source, _ = self._relation(depth)
        total, nulls = self.pick("sum(b)", "count(b)", "max(b)"), self.maybe(" include nulls")
        return self.pick(
            f"select one as a, two as b, c from {source} pivot ({total} for a in (1 as one, 2 as two))",
            f"select p.one as a, p.two as b, 'x' as c from (select a, b from {source}) pivot "
            f"({total} for a in (1 as one, 2 as two)) p",
            f"select cast(ascii(n) as bigint) as a, v as b, c from {source} unpivot{nulls} (v for n in (a, b))",
        )

    def _bracketed(self, depth):
        (first, x), (second, y), (third, z) = self._relation(depth), self._relation(0), self._relation(0)
        outer, inner = (self.pick("", "left ", "left ", "right ", "full ") for _ in range(2))
        brackets = f"({second} {inner}join {third} on {self._link(y, z)})"
        source = f"{first} {outer}join {brackets} on {self._link(x, self.pick(y, z))}"
        return self.pick(
            f"select {x}.a, {y}.b, {z}.c from {source}{self._where(self.pick(x, y, z))}",
            f"select {z}.* from {source}",
            f"select {y}.a, sum({x}.b) as b, {z}.c from {source} group by {y}.a, {z}.c",
        )

    def _lateral(self, depth):
        (source, x), (inner, y) = self._relation(depth), self._relation(0)
        rest = f"from {inner} where {y}.a = {x}.{self.pick('a', 'b')}"
        query = self.pick(
            f"select sum({y}.b) as v {rest}",
            f"select count(*) as v {rest}",
            f"select sum({y}.b) as v {rest} group by {y}.c",
            f"select {y}.b as v {rest} order by {y}.b desc limit 1",
        )
        joined = self.pick(f", lateral ({query}) l{y}", f" left join lateral ({query}) l{y} on true")
        return f"select {x}.a, v as b, {x}.c from {source}{joined}{self.maybe(' where v > 0')}"

    def _cte(self, depth):
        self.aliases += 1
        name = f"shared{self.aliases}"
        use = self.pick(
            f"select x.a, y.b, y.c from {name} x join {name} y on {self._link('x', 'y')}",
            f"select * from {name} union all select b, a, c from {name}",
            f"select * from {name} where b >= (select max(a) from {name})",
        )
        return f"with {name} as ({self.query(depth) if depth > 0 else f'select * from {self.pick(*TABLES)}'}) {use}"

    def _distinct(self, depth):
        source, x = self._relation(depth)
        return f"select distinct {self.pick('*', 'a, b % 2 as b, c', 'a, a as b, c')} from {source}{self._where(x)}"

    def _limit(self, depth):
        source, x = self._relation(depth)
        ending = f"limit {self.pick(1, 2, 4)}{self.maybe(' offset 1')}"
        return self.pick(
            f"select * from {source}{self._where(x)} order by b desc, a, c {ending}",
            f"select a, a as b, c from {source} order by {x}.b, 1, 3 {ending}",
            f"select a, sum(b) as b, c from {source} group by a, c order by count(*) desc, a, c {ending}",
        )

    def _set_operation(self, depth):
        def branch():
            source, x = self._relation(depth)
            return f"select {self.pick('*', 'a, a as b, c', 'a, a as b, c')} from {source}{self._where(x)}"

        def operator():
            return self.pick("union", "intersect", "except") + self.maybe(" all", 0.5)

        query = f"{branch()} {operator()} {branch()}"
        return f"{query} {operator()} {branch()}" if self.random.random() < 0.25 else query

    def _joined(self, depth):
        """A FROM clause, and the aliases whose columns come out of it."""
        source, first = self._relation(depth)
        visible = [first]
        for _ in range(self.pick(1, 1, 2)):
            right, y = self._relation(depth if len(visible) == 1 else 0)
            kind = self.pick("", "", "left ", "left ", "right ", "full ", "left semi ", "left anti ", "cross ")
            condition = f" on {self._link(self.pick(*visible), y)}{self.maybe(f' and {self._test(y)}', 0.15)}"
            if source.endswith(f" {first}") and self.random.random() < 0.2:
                condition = f" using ({self.pick('a', 'c', 'a, c')})"
            source += f" {kind}join {right}{'' if kind == 'cross ' else condition}"
            visible += [] if "semi" in kind or "anti" in kind else [y]
        return source, visible

    def _join(self, depth):
        source, visible = self._joined(depth)
        x, y = visible[0], visible[-1]
        items = self.pick(
            f"{x}.a, {y}.b, {self.pick(*visible)}.c",
            f"coalesce({x}.a, {y}.a) as a, {x}.b + {y}.b as b, {y}.c",
            f"{y}.a, {x}.b, {x}.c",
            *([f"{self.pick(*visible)}.*"] if " using " not in source else []),
        )
        return f"select {items} from {source}{self._where(self.pick(*visible))}"

    def _aggregated_source(self, depth):
        if self.random.random() < 0.3:
            source, visible = self._joined(depth)
        else:
            source, *visible = self._relation(depth)
        return source + self._where(visible[0]), {name: f"{self.pick(*visible)}.{name}" for name in "abc"}

    def _aggregate(self, columns):
        return self.pick(*_ADDITIVE, *_OTHER_AGGREGATES).format(**columns)

    def _group(self, depth):
        source, columns = self._aggregated_source(depth)
        a, c, total, other = columns["a"], columns["c"], self._aggregate(columns), self._aggregate(columns)
        having = self.maybe(
            self.pick(f" having {other} > 1", f" having {other} >= (select count(*) - 4 from {self.pick(*TABLES)})")
        )
        return self.pick(
            f"select {a}, {total} as b, {c} from {source} group by {self.pick(f'{a}, {c}', '1, 3', 'all')}{having}",
            f"select {a}, {total} as b, max({c}) as c from {source} group by 1{having}",
            f"select {other} as a, {total} as b, {c} from {source} group by {c}{having}",
            f"select count(*) as a, count({a}) as b, {c} from {source} group by {c}",
            f"select {a} % 2 as a, {total} as b, 'x' as c from {source} group by {a} % 2, {c}{having}",
            f"select {other} as a, {total} as b, 'y' as c from {source}{having}",
            f"select {a}, rank() over (partition by {c} order by {total}) as b, {c} from {source} group by {a}, {c}",
        )

    def _grouping_sets(self, depth):
        source, columns = self._aggregated_source(depth)
        a, c = columns["a"], columns["c"]
        sets = self.pick(
            f"rollup ({a}, {c})", f"cube ({a}, {c})", f"grouping sets (({a}), ({c}))", f"{a}, rollup ({c})"
        )
        value = self._aggregate(columns) + self.maybe(f" + 10 * grouping({c})")
        # Over no rows, DuckDB gives a grand total and Spark gives none.
        having = "" if self.on_spark else " having count(*) > 0"
        return f"select {a}, {value} as b, {c} from {source} group by {sets}{having}"

    def _window(self, depth):
        source, x = self._relation(depth)

        def window():
            by = self.pick(*["partition by a", "partition by c"] * 2, "partition by a, c", "partition by a % 2", "")
            return self.pick(*_WINDOWS).format(by=by)

        source += self._where(x)
        # Two windows that both number equal rows could pair their numbers either way.
        steady = self.pick("sum(b) over (partition by c)", "rank() over (partition by a order by c)", "min(b) over ()")
        return self.pick(
            f"select a, w as b, c from (select a, {window()} as w, c from {source}) ranked",
            f"select a, v + w as b, c from (select *, {window()} as v, {steady} as w from {source}) ranked",
            f"select * from {source} qualify {window()} <= {self.pick(1, 2)}",
        )

    def _subquery(self, depth):
        source, x = self._relation(depth)
        if self.random.random() < 0.25:
            return f"select {x}.a, {self._scalar(x, depth)} as b, {x}.c from {source}"
        if self.random.random() < 0.1:
            rest, _ = self._inner(x, depth, correlated=False)
            return f"select {x}.a, cast(exists (select 1 {rest}) as bigint) as b, {x}.c from {source}"
        if self.random.random() < 0.1:
            return f"select {x}.a, case when {self._condition(x, depth)} then {x}.b end as b, {x}.c from {source}"
        condition = self._condition(x, depth)
        if self.random.random() < 0.35:
            condition += f" {self.pick('and', 'or')} {self.pick(self._test(x), self._condition(x, 0))}"
        items = self.pick("*", "*", f"{x}.a, {self._aggregate({n: f'{x}.{n}' for n in 'abc'})} as b, {x}.c")
        return f"select {items} from {source} where {condition}{'' if items == '*' else ' group by all'}"

    def _inner(self, x, depth, correlated, link=None):
        source, y = self._relation(depth)
        tests = [link(x, y) if link else self._link(x, y)] * correlated + [self._test(y)] * self.pick(0, 1)
        if correlated and not link and self.random.random() < 0.15:
            tests.append(self._condition(y, 0))
        return f"from {source}{' where ' * bool(tests)}{' and '.join(tests)}", y

    def _scalar(self, x, depth):
        rest, y = self._inner(x, depth, self.pick(True, False), lambda x, y: f"{y}.a = {x}.{self.pick('a', 'b')}")
        value = self.pick("count(*)", f"sum({y}.b)", f"max({y}.b)", f"count(distinct {y}.c)", f"min({y}.a) + 1")
        return f"(select {value} {rest})"

    def _condition(self, x, depth):
        kind, negation = self.pick("exists", "in", "in", "scalar"), self.maybe("not ", 0.5)
        if kind == "scalar":
            return f"{x}.b {self.pick('>', '<=', '=')} {self._scalar(x, depth)}"
        rest, y = self._inner(x, depth, self.random.random() < (0.85 if kind == "exists" else 0.3))
        if kind == "exists":
            return f"{negation}exists (select 1 {rest})"
        return f"{x}.{self.pick('a', 'b')} {negation}in (select {y}.{self.pick('a', 'b')} {rest})"
