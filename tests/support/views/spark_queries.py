"""Random queries with what only Spark reads, and a rewrite may get wrong.

That is operators with no brackets, structs, maps, empty text and letter case. The tables bring char(n) and varchar(n).
"""

from tests.support.views.random_queries import RandomQueries

TEXTS = (None, "x", "x", "X", "y", "", "x ")
TEXT_TYPES = ("string", "char(2)", "char(2)", "char(3)", "varchar(2)")


class SparkQueries(RandomQueries):
    on_spark = True

    def query(self, depth):
        if self.random.random() < 0.3:
            shapes = (self._computed, self._structs, self._maps, self._filtered_result, self._in_order)
            return self.pick(*shapes)(depth - 1)
        return super().query(depth)

    def _number(self, a, b):
        """Operators in a row, so that only their precedence groups them."""
        operands = (a, b, a, b, "1", "2", f"~{a}", f"- {b}")
        text = self.pick(a, b)
        for _ in range(self.pick(2, 2, 3)):
            with_constant = f" {self.pick('<<', '<<', '>>', '>>>', 'div', '%')} {self.pick(1, 2)}"
            if "<<" in text or ">>" in text:
                # What a number is shifted by must stay an int.
                text += self.pick(with_constant, f" {self.pick(*'&|^')} {self.pick(*operands)}")
                return f"pmod({text}, 7)"
            text += self.pick(with_constant, *[f" {self.pick(*'&&|^+-*')} {self.pick(*operands)}"] * 2)
        return f"pmod({text}, 7)"

    def _test(self, x):
        if self.random.random() < 0.4:
            return super()._test(x)
        return self.pick(
            *[f"{x}.c = 'x'", f"{x}.C <> 'X'", f"{x}.c = ''", f"{x}.c > 'x'", f"{x}.c in ('x', '')"] * 2,
            f"{x}.c || 'x' = 'xx'",
            f"{x}.c like 'x_'",
            f"{self._number(f'{x}.a', f'{x}.b')} > 1",
            f"({x}.a > 1 or {x}.b > 0 and not {x}.c = 'x')",
            f"not {x}.a = 1 is null",
            f"{x}.a between 0 and 1 + 1",
            f"struct({x}.a, {x}.b) < struct(1L as a, 2L as b)",
        )

    def _link(self, x, y):
        return f"{x}.c = {y}.c" if self.random.random() < 0.25 else super()._link(x, y)

    def _aggregate(self, columns):
        if self.random.random() < 0.6:
            return super()._aggregate(columns)
        a, b, c = columns["a"], columns["b"], columns["c"]
        return self.pick(
            f"sum({self._number(a, b)})",
            f"max({self._number(a, b)})",
            f"count_if({c} = 'x') - 2 * count_if({c} = 'X')",
            f"count(nullif({c}, ''))",
            f"sum(length({c}))",
            f"bit_or({b}) & 1 << 2",
        )

    def _computed(self, depth):
        source, x = self._relation(depth)
        first, second = self._number("a", "b"), self._number("A", "B")
        return self.pick(
            f"select {first} as a, {second} as b, c from {source}{self._where(x)}",
            f"select distinct {first} as a, b, c from {source}",
            f"select {first} as a, sum({second}) as b, c from {source} group by {self.pick('all', '1, 3')}",
            f"select a & 1 << 1 as a, count(*) as b, c from {source} group by a, a & 1, c",
        )

    def _structs(self, depth):
        source, x = self._relation(depth)
        packed = f"(select struct(a, c) as s, b from {source}{self._where(x)}) packed"
        return self.pick(
            f"select bigint(length(to_json(struct(a = 1, b)))) as a, sum(b) as b, c from {source} group by 1, 3",
            f"select s.a, sum(b) as b, s.c from {packed} group by s",
            f"select s.A as a, max(b) as b, S.c from {packed} where s.c <> 'x' group by s.a, s.c",
            f"select top.a, top.b, c from (select max(struct(b, a)) as top, c from {source} group by c) tops",
        )

    def _maps(self, depth):
        source, x = self._relation(depth)
        packed = f"(select map('K', a, 'k', b, '', 1L) as m, c from {source}{self._where(x)}) packed"
        return self.pick(
            f"select sum(m.K) as a, sum(m.k) as b, c from {packed} group by c",
            f"select m.K as a, sum(m['k'] + m['']) as b, c from {packed} group by m.K, c",
            f"select m.k as a, w as b, c from (select *, sum(m.K) over (partition by c) as w from {packed}) ranked",
        )

    def _in_order(self, depth):
        """Rows that tie in the order have the same value."""
        source, _ = self._relation(depth)
        order = ", ".join(f"{key}{self.pick('', '', ' desc', ' nulls last')}" for key in ("a", "b"))
        value = self.pick("first(b)", "last(b)", "first(b, true)", "bigint(hash(collect_list(b)))")
        items = self.pick("*", "b, c")
        return (
            f"select count(*) as a, {value} as b, c from (select {items} from {source} order by {order}) s group by c"
        )

    def _filtered_result(self, depth):
        """A comparison of text above whatever is stored."""
        self.aliases += 1
        x = f"r{self.aliases}"
        inner = self.pick(self._group, self._distinct, self._window, self._join, self._subquery, self._limit)(depth)
        test = self.pick(f"{x}.c = 'x'", f"{x}.c in ('x', 'y')", f"{x}.c <> 'x'", f"{x}.c <= 'x'")
        return f"select * from ({inner}) {x} where {test}"
