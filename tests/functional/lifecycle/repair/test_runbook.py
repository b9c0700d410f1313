"""A shop's pipeline lives through the recipes of the manual, and ends each as if the accident had never happened."""

import shlex
from collections import Counter, defaultdict
from datetime import date
from typing import NamedTuple

import pyarrow.parquet
import pytest

from tests.support.cdc_model import history_rows
from tests.support.project import expect, model, view

pytestmark = pytest.mark.through_dbt

MODELS = ("orders_raw", "orders", "customers", "revenue", "returns")
SILVER = "select order_id, customer_id, email, day, {} as cents from stream({{{{ ref('orders_raw') }}}})"


class Order(NamedTuple):
    order_id: int
    customer_id: int
    email: str
    day: date
    amount: int


def orders_of(day):
    """One is quarantined by the first model, and one by the second."""
    amounts = (10 + day, 20 + day, 30 + day, -day, 5000 + day)
    return [
        Order(day * 10 + n, customer, f"c{customer}.v{day // 2}@shop.example", date(2026, 3, day), amount)
        for n, (customer, amount) in enumerate(zip((1, 2, 7, 7, 7), amounts, strict=True))
    ]


class Shop:
    def __init__(self, project, documented):
        self.project, self._documented = project, documented
        # What the files would hold if nothing had gone wrong.
        self.truth, self.returns = {}, [1]
        project.source("returned", "id int", "1")
        project.models(
            orders_raw=model("streaming_table", "select * from stream read_files('landing/orders', format => 'csv')"),
            customers=model(
                "apply_changes",
                "select customer_id, email, cents, order_id from stream({{ ref('orders') }})",
                keys="customer_id",
                sequence_by="order_id",
                stored_as_scd_type=2,
                except_column_list=["order_id"],
            ),
            returns=model("streaming_table", "select * from stream($s.returned)"),
            revenue=view(
                "select customer_id, email, sum(cents) as cents, avg(cents) as mean "
                "from {{ ref('orders') }} group by 1, 2",
                refresh_policy="incremental",
            ),
        )
        self.compute_cents("amount * 100")
        project.rules(
            orders_raw=[expect("positive", "amount > 0", "quarantine")],
            orders=[expect("plausible", "cents < 400000", "quarantine")],
        )

    def compute_cents(self, sql):
        self.project.models(orders=model("streaming_table", SILVER.format(sql)))

    def land(self, name, orders, is_true=True):
        lines = (",".join(map(str, row)) + "\n" for row in (Order._fields, *orders))
        self.project.write(f"landing/orders/{name}", "".join(lines))
        if is_true:
            self.truth[name] = orders

    def run(self):
        outcome = self.project.run()
        assert not [name for name in MODELS if outcome.refresh(name) == "full"], outcome.output
        return outcome

    def follow(self, recipe):
        output = ""
        for program, *arguments in map(shlex.split, self._documented("repairs.md", recipe).splitlines()):
            if program == "dbt":
                self.run()
            else:
                output += self.project.command(*arguments, "--yes")
        self.check()
        return output

    def check(self):
        orders = [order for rows in self.truth.values() for order in rows]
        raw = [order for order in orders if order.amount > 0]
        priced = [(*order[:4], order.amount * 100) for order in raw]
        kept = [row for row in priced if row[4] < 400_000]
        cents = defaultdict(list)
        for _, customer, email, _, amount in kept:
            cents[customer, email].append(amount)
        expected = {
            ("orders_raw", ", ".join(Order._fields)): raw,
            ("orders_raw__quarantine", ", ".join(Order._fields)): [order for order in orders if order.amount <= 0],
            ("orders", "*"): kept,
            ("orders__quarantine", "order_id, customer_id, email, day, cents"): list(Counter(priced) - Counter(kept)),
            ("customers", "*"): history_rows([((row[1],), row[0], "U", (row[2], row[4])) for row in kept]),
            ("returns", "*"): [(id_,) for id_ in self.returns],
            ("revenue", "customer_id, email, cents"): [(*key, sum(each)) for key, each in cents.items()],
        }
        for (table, columns), rows in expected.items():
            stored = self.project.sql(f"select {columns} from $s.{table}")
            assert Counter(tuple(map(str, row)) for row in stored) == Counter(tuple(map(str, row)) for row in rows), (
                table
            )

    def files_with(self, text):
        """Every Parquet file of the warehouse's two schemas is read, whether or not a table still has it."""
        schema = self.project.location("orders").parent
        files = [
            *schema.rglob("*.parquet"),
            *schema.with_name(f"{self.project.schema}__lakeflow.db").rglob("*.parquet"),
        ]
        data = (file for file in files if "_delta_log" not in file.parts)
        return [file for file in data if text in str(pyarrow.parquet.ParquetFile(file).read().to_pylist())]


@pytest.mark.timeout(1500)
def test_a_shop_lives_through_every_repair(slow_project, documented):
    project, shop = slow_project, Shop(slow_project, documented)
    shop.land("day_1.csv", orders_of(1))
    # It repeats a real order.
    shop.land("test.csv", [*orders_of(9), orders_of(1)[0]], is_true=False)
    project.run()
    for name in ("day_1.csv", "test.csv"):
        project.remove(f"landing/orders/{name}")
    assert "takes out 5 rows" in shop.follow("unload")

    one, two, *others = orders_of(2)
    shop.land("day_2.csv", [one._replace(email="wrong"), two._replace(amount=-1), *others, one._replace(order_id=29)])
    shop.run()
    shop.land("day_2.csv", orders_of(2))
    assert "reload --select orders_raw --file landing/orders/day_2.csv`" in project.run(ok=False).error("orders_raw")
    assert "takes out 2 rows, and puts in 2" in shop.follow("reload")

    shop.compute_cents("amount * 10")
    for day in (3, 4):
        shop.land(f"day_{day}.csv", orders_of(day))
    shop.run()
    shop.compute_cents("amount * 100")
    assert "takes out 8 rows, and puts in 6" in shop.follow("restate")

    assert shop.files_with("c7.")
    shop.truth = {name: [order for order in rows if order.customer_id != 7] for name, rows in shop.truth.items()}
    assert "Spark's own logs" in shop.follow("erase").partition("What remains")[2]
    assert shop.files_with("c7.") == []
    shop.land("again.csv", orders_of(3)[2:], is_true=False)
    shop.land("day_5.csv", orders_of(5)[:2])
    assert "3 erased" in shop.run()["orders_raw"].message
    shop.check()

    project.sql("delete from $s.returned")
    project.insert("returned", "2")
    shop.returns.append(2)
    shop.follow("reset-past")
    project.sql("drop table $s.returned")
    project.source("returned", "id int", "2")
    shop.follow("reset-to")

    version = project.version("orders")
    shop.land("day_6.csv", orders_of(6)[:2])
    project.insert("returned", "3")
    shop.returns.append(3)
    shop.run()
    project.sql("delete from $s.orders where customer_id = 1", f"restore $s.orders to version as of {version}")
    shop.follow("reset-restored")

    project.command("report", "-o", str(page := project.folder / "report.html"))
    logged = project.sql("select get_json_object(details, '$.flow_progress.technique') from $s__lakeflow.event_log")
    assert {"unload", "reload", "restate", "erase", "reset", "correction"} <= {technique for (technique,) in logged}
    assert "take out the rows of landing/orders/test.csv" in page.read_text()
