"""Tell what a table gained and lost by comparing two of its versions, where its log does not say.

That is so once it was replaced, overwritten or restored, or had rows changed with its change feed off.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from dbt.adapters.lakeflow.checkpoint.positions import TablePosition
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.ivm.identity import identity
from dbt.adapters.lakeflow.ivm.plan import WEIGHT, Changes, union_all
from dbt.adapters.lakeflow.ivm.rows import netted
from dbt.adapters.lakeflow.sources.delta.snapshot import TableSnapshot, has_commit
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import Column
from dbt.adapters.lakeflow.sql.quoting import identifiers
from dbt.adapters.lakeflow.sql.row_hashes import hashed, row_hash

# Below this size, reading both versions twice costs more than shuffling them.
_LARGE_BYTES = 8 * 1024 * 1024
# Some ten to twenty rows.
_BYTES_PER_BUCKET = 512
_BUCKET_BITS = 22
_HASH, _BUCKET = "__lakeflow_hash", "__lakeflow_bucket"


def can_compare(spark: Spark, snapshot: TableSnapshot, since: TablePosition) -> bool:
    """Return whether the table's history still has the version that was read, with the columns that it has now."""
    if since.columns_hash != snapshot.position.columns_hash or not has_commit(spark, snapshot.name, since):
        return False
    if not any("string" in column.type for column in snapshot.columns):
        return True
    # The hash does not tell a char(n) from other text, and the same values compare otherwise in one.
    now = Table(spark, snapshot.name).describe()
    then = spark.declared_columns_of(f"SELECT * FROM {snapshot.at(since.version)}")
    return now is not None and not any(column.is_padded for column in (*then, *now.columns))


@dataclass(frozen=True)
class Comparison:
    """Two versions of a table, in some of its columns.

    The rows of a large one are first hashed into buckets. Only those of the buckets whose sums differ are shuffled.
    """

    snapshot: TableSnapshot
    before: int
    after: int
    columns: Sequence[Column]
    bytes: int

    @property
    def buckets(self) -> int | None:
        return min(self.bytes // _BYTES_PER_BUCKET, 1 << _BUCKET_BITS) if self.bytes >= _LARGE_BYTES else None

    @property
    def differing_buckets(self) -> str:
        """A query for their numbers. The sum takes the bits of the hash that do not pick the bucket."""
        hashes = f"SELECT {self._hash} AS {_HASH}, {WEIGHT} FROM ({self._signed_rows})"
        return f"""SELECT {self._bucket_of(_HASH)} AS {_BUCKET} FROM ({hashes})
GROUP BY 1
HAVING sum({WEIGHT}) <> 0 OR NOT try_sum({WEIGHT} * shiftright({_HASH}, {_BUCKET_BITS})) <=> 0"""

    def net(self, differing_buckets: str | None = None) -> str:
        """Return a query for each row that differs, weighted by the copies that the later version has more."""
        rows = self._signed_rows
        if self.buckets:
            rows = f"""SELECT /*+ BROADCAST(differing) */ * FROM ({rows}) AS signed
LEFT SEMI JOIN ({differing_buckets or self.differing_buckets}) AS differing
ON differing.{_BUCKET} = {self._bucket_of(self._hash)}"""
        return netted(Changes(rows), self.columns)

    @property
    def _signed_rows(self) -> str:
        names = identifiers(column.name for column in self.columns)
        versions = ((self.after, 1), (self.before, -1))
        return union_all([f"SELECT {names}, {sign} AS {WEIGHT} FROM {self.snapshot.at(at)}" for at, sign in versions])

    @property
    def _hash(self) -> str:
        # These tell -0.0 from 0.0, and texts that a collation takes for equal.
        exact = (identity(column) for column in self.columns if identity(column) != column.sql)
        return f"xxhash64({', '.join((row_hash(hashed(self.columns), self.columns), *exact))})"

    def _bucket_of(self, hash_: str) -> str:
        return f"int(({hash_} & {(1 << _BUCKET_BITS) - 1}) % {self.buckets})"
