"""TPC-H as Delta tables, the changes that the benchmarks make to it, and four views of it."""

from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.harness import WORK, generate_tpch
from dbt.adapters.lakeflow.spark.backends.thrift import ThriftTransport

TABLES = ("customer", "orders", "lineitem", "part", "partsupp", "supplier", "nation", "region")
ORDER_KEYS = {"orders": "o_orderkey", "lineitem": "l_orderkey"}
_JOINED = """tpch.lineitem l
    join tpch.orders on o_orderkey = l_orderkey
    join tpch.customer on c_custkey = o_custkey"""
VIEWS = {
    # TPC-H's first query.
    "grouped_aggregate": """
        select l_returnflag, l_linestatus, sum(l_quantity) as sum_qty, sum(l_extendedprice) as sum_base_price,
               sum(l_extendedprice * (1 - l_discount)) as sum_disc_price,
               sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) as sum_charge,
               avg(l_quantity) as avg_qty, avg(l_extendedprice) as avg_price, avg(l_discount) as avg_disc,
               count(*) as count_order
        from tpch.lineitem
        where l_shipdate <= date '1998-09-02'
        group by l_returnflag, l_linestatus""",
    "joined_aggregate": f"""
        select c_nationkey, o_orderdate, count(*) as items, sum(l_extendedprice * (1 - l_discount)) as revenue
        from {_JOINED}
        group by c_nationkey, o_orderdate""",
    "wide_join": f"""
        select l.*, o_orderdate, o_orderstatus, o_orderpriority, o_totalprice, c_name, c_mktsegment, c_nationkey
        from {_JOINED}""",
    "rank_per_order": """
        select l_orderkey, l_linenumber, l_partkey, l_extendedprice,
               rank() over (partition by l_orderkey order by l_extendedprice desc) as price_rank
        from tpch.lineitem""",
}


@dataclass
class Tpch:
    spark: ThriftTransport
    # The highest order key that was generated, and the highest that has been appended.
    generated: int
    last: int
    changes: int = 0

    @classmethod
    def load(cls, spark: ThriftTransport, scale: float, tables: Sequence[str] = TABLES[:3]) -> "Tpch":
        generate_tpch("parquet", scale, tuple(tables))
        spark.execute("CREATE SCHEMA tpch")
        for table in tables:
            spark.execute(
                f"CREATE TABLE tpch.{table} USING delta TBLPROPERTIES (delta.enableChangeDataFeed = true) "
                f"AS SELECT * FROM {_generated(table)}"
            )
        ((last,),) = spark.execute("SELECT max(o_orderkey) FROM tpch.orders").rows
        return cls(spark, last, last)

    def append(self, share: float) -> None:
        """Generated orders again, with their line items, under keys above all others. Each call takes the next ones."""
        first, count = self.last % self.generated, round(self.generated * share)
        for table, key in ORDER_KEYS.items():
            place = f"pmod({key} - {first} - 1, {self.generated})"
            rows = f"SELECT {self.last} + 1 + {place} AS {key}, * EXCEPT ({key}) FROM {_generated(table)}"
            taken = f"{key} > {first} AND {key} <= {first + count} OR {key} <= {first + count - self.generated}"
            self.spark.execute(f"INSERT INTO tpch.{table} {rows} WHERE {taken}")
        self.last += count

    def scatter(self, share: float) -> None:
        """Of that share of the orders, from all over the table, half get other prices and half are deleted."""
        self.changes += 1
        for table, key in ORDER_KEYS.items():
            lot = f"pmod(xxhash64({key}, {self.changes}), 1000000) / 1000000"
            price = "o_totalprice" if table == "orders" else "l_extendedprice"
            self.spark.execute(f"UPDATE tpch.{table} SET {price} = {price} + 1 WHERE {lot} < {share / 2}")
            self.spark.execute(f"DELETE FROM tpch.{table} WHERE {lot} >= {1 - share / 2}")


def _generated(table: str) -> str:
    return f"parquet.`{WORK}/tpch/{table}.parquet`"
