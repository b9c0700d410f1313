"""TPC-H and TPC-DS tables at a small scale, and rounds of inserts, updates and deletes on them."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import duckdb


@dataclass(frozen=True)
class Table:
    # The rounds in which it changes.
    rounds: tuple[int, ...] = ()
    # By default, the first column.
    key: str = ""
    # A pattern for the columns that an update sets, each to its value in the next row.
    updated: str = ""
    keeps: str = "true"
    # In per cent: how many rows a round inserts, how many it updates and how many it deletes.
    share: int = 8


def _fact(key, round_):
    return Table((round_,), key, "quantity|price|amt|amount|profit|loss|cost|paid", f"{key.split(', ')[1]} % 3 = 0")


def _among(key, **uses):
    return f"{key} in ({' union '.join(f'select unnest([{columns}]) from {table}' for table, columns in uses.items())})"


TPCH = {
    "lineitem": Table((1, 3), "l_orderkey, l_linenumber", "quantity|price|discount|flag|shipmode|receiptdate"),
    "orders": Table((1, 3), updated="custkey|price|orderdate|priority|status"),
    "partsupp": Table((2, 3), "ps_partkey, ps_suppkey", "availqty|supplycost"),
    "part": Table((2,), updated="brand|type|size|container"),
    "customer": Table((2, 3), updated="nationkey|acctbal|mktsegment|phone"),
    "supplier": Table((2,), updated="nationkey|acctbal"),
    "nation": Table((3,), updated="regionkey", share=4),
    "region": Table(),
}
TPCDS = {
    "store_sales": _fact("ss_item_sk, ss_ticket_number", 1),
    "catalog_sales": _fact("cs_item_sk, cs_order_number", 1),
    "web_sales": Table((1,), "ws_item_sk, ws_order_number", "quantity|price|amt|profit|cost|paid"),
    "store_returns": _fact("sr_item_sk, sr_ticket_number", 2),
    "catalog_returns": _fact("cr_item_sk, cr_order_number", 2),
    "web_returns": Table((2,), "wr_item_sk, wr_order_number", "quantity|amt|loss"),
    "inventory": Table((1,), "inv_date_sk, inv_item_sk, inv_warehouse_sk", "quantity", "inv_item_sk % 5 = 0"),
    "customer": Table((1,), updated="current_|name|birth"),
    "customer_address": Table((2,), updated="city|county|state|zip|gmt"),
    "item": Table((2,), updated="brand|class|category|price|manufact|manager"),
    "household_demographics": Table((2,), updated="count|potential"),
    "date_dim": Table((2,), updated="d_dow|d_day_name", keeps="d_year between 1998 and 2003", share=1),
    "customer_demographics": Table(
        keeps=_among(
            "cd_demo_sk",
            customer="c_current_cdemo_sk",
            store_sales="ss_cdemo_sk",
            catalog_sales="cs_bill_cdemo_sk",
            store_returns="sr_cdemo_sk",
            web_returns="wr_refunded_cdemo_sk, wr_returning_cdemo_sk",
        )
    ),
    "time_dim": Table(
        keeps=_among(
            "t_time_sk", store_sales="ss_sold_time_sk", catalog_sales="cs_sold_time_sk", web_sales="ws_sold_time_sk"
        )
    ),
    **dict.fromkeys(("call_center", "catalog_page", "income_band", "promotion", "reason", "ship_mode"), Table()),
    **dict.fromkeys(("store", "warehouse", "web_page", "web_site"), Table()),
}

# At this scale there is one warehouse, and hardly a customer comes back. Several queries look for just that.
_TPCDS_ADJUSTMENTS = (
    "alter table customer rename c_last_review_date_sk to c_last_review_date",
    "insert into warehouse select * replace (2 as w_warehouse_sk) from warehouse",
    "update store_returns set sr_cdemo_sk = c_current_cdemo_sk from customer where c_customer_sk = sr_customer_sk",
    "update customer_address set ca_county = s_county, ca_state = s_state from store "
    "where s_store_sk = 1 and ca_address_sk % 5 = 0",
    *(
        f"update {table} set {p}_warehouse_sk = {p}_item_sk % 2 + 1"
        for table, p in (("catalog_sales", "cs"), ("web_sales", "ws"))
    ),
    *(
        f"update {table} set {customer} = hash({order}) % 37 + 1, "
        f"{order[:2]}_sold_date_sk = 2451200 + hash({order} + 1) % 16 * 90 where {order} % 4 = 0"
        for table, customer, order in (
            ("store_sales", "ss_customer_sk", "ss_ticket_number"),
            ("catalog_sales", "cs_bill_customer_sk", "cs_order_number"),
            ("web_sales", "ws_bill_customer_sk", "ws_order_number"),
        )
    ),
)


class Dataset:
    """Writes each table as it is at the start and after each round in which it changes."""

    def __init__(self, benchmark, tables, folder):
        self.tables, self.folder, self.keys, self.columns = tables, folder, {}, {}
        self.rounds = range(1, max(number for table in tables.values() for number in table.rounds) + 1)
        generator = Path(sys.executable).with_name("tpcgen-cli")
        options = ["--scale-factor", "0.01", "--output-dir", folder]
        subprocess.run([generator, benchmark, "parquet", *options], check=True, capture_output=True)
        with duckdb.connect() as database:
            for name, table in tables.items():
                database.execute(f"create table {name} as from '{folder}/{name}.parquet' where {table.keeps}")
            for statement in _TPCDS_ADJUSTMENTS if benchmark == "tpcds" else ():
                database.execute(statement)
            for name, table in tables.items():
                self.columns[name] = database.table(name).columns
                self.keys[name] = table.key or self.columns[name][0]
                for number in (0, *table.rounds):
                    database.execute(f"copy ({self._state(name, number)}) to '{self.file(name, number)}'")

    def file(self, name, round_):
        last = max(number for number in (0, *self.tables[name].rounds) if number <= round_)
        return f"{self.folder}/{name}_{last}.parquet"

    def load(self, project):
        def create(name):
            settings = "using delta tblproperties (delta.enableChangeDataFeed = true)"
            return f"create table {project.schema}.{name} {settings} as select * from parquet.`{self.file(name, 0)}`"

        project.sql("select 1")
        _side_by_side(project, map(create, self.tables))

    def change(self, project, round_):
        def merge(name):
            same = " and ".join(f"old.{key} = new.{key}" for key in self.keys[name].split(", "))
            unchanged = " and ".join(f"old.{column} <=> new.{column}" for column in self.columns[name])
            return f"""merge into {project.schema}.{name} old using parquet.`{self.file(name, round_)}` new on {same}
                when matched and not ({unchanged}) then update set *
                when not matched then insert * when not matched by source then delete"""

        _side_by_side(project, [merge(name) for name, table in self.tables.items() if round_ in table.rounds])

    def _state(self, name, round_):
        table, key = self.tables[name], self.keys[name]
        if not table.rounds:
            return f"from {name}"
        # Each of the table's rounds has three lots of rows: to insert, to update and to delete.
        lot = f"(hash({key}) % 100 // {table.share})::int"
        done = f"{lot} // 3 < {sum(number <= round_ for number in table.rounds)}"
        changing = f"columns('{table.updated}')"
        value = f"if({lot} % 3 = 1 and {done}, lead({changing}, 1, {changing}) over (order by {key}), {changing})"
        absent = f"{lot} // 3 < {len(table.rounds)} and {lot} % 3 = if({done}, 2, 0)"
        changed = f"select {value}, columns(c -> not regexp_matches(c, '{table.updated}')) from {name}"
        return f"select {', '.join(self.columns[name])} from ({changed}) where not ({absent}) order by {key}"


def _side_by_side(project, statements):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda sql: project.connect().execute(sql), statements))
