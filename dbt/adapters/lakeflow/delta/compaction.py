"""Merge small files, and cluster them, at a cost that goes with what is new rather than with the table.

Delta's own thresholds would have OPTIMIZE rewrite files of up to 1 GB, and a clustered table of up to 100 GB whole.
"""

from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName

# A table's files are counted only after this many writes, as that makes Delta rebuild its state.
WRITES_BETWEEN_LOOKS = 12
_MEGABYTE = 1 << 20
# A file of this size is left alone.
SMALL_FILE = 16 * _MEGABYTE
_FILES_WORTH_MERGING = 8
_OPTIMIZE = "spark.databricks.delta.optimize."
# A filter can only skip files if a table has many, so a clustered one gets smaller ones.
_FILES_OF_A_CLUSTERED_TABLE, _FILES_CLUSTERED_TOGETHER = 64, 8


def compact(spark: Spark, table: TableName, unclustered: bool = False, each_write: bool = False) -> None:
    """Run OPTIMIZE if the table has many files.

    With `unclustered`, also run it if the table is clustered and large enough to be split. With `each_write`, for a
    table that is checked on every write, files that may be large already do not count.
    """
    detail = Table(spark, table).detail()
    size, is_clustered = detail["sizeInBytes"], detail["clusteringColumns"] not in (None, [], "[]")
    file_size = 128 * _MEGABYTE
    if is_clustered:
        file_size = min(max(size // _FILES_OF_A_CLUSTERED_TABLE, 2 * _MEGABYTE), file_size)
    tolerated = _FILES_WORTH_MERGING + (WRITES_BETWEEN_LOOKS + size // SMALL_FILE if each_write else 0)
    if detail["numFiles"] <= tolerated and not (unclustered and is_clustered and size >= 2 * file_size):
        return
    sizes = {
        _OPTIMIZE + "minFileSize": (1 << 30, SMALL_FILE),
        _OPTIMIZE + "maxFileSize": (1 << 30, file_size),
        _OPTIMIZE + "clustering.mergeStrategy.minCubeSize.threshold": (
            100 << 30,
            _FILES_CLUSTERED_TOGETHER * file_size,
        ),
    }
    with spark.settings(spark.unless_set(sizes)):
        spark.execute(f"OPTIMIZE {table.sql}", no_codegen=size < _MEGABYTE, repeatable=True)
