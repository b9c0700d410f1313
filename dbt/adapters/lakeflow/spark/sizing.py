"""Settings that fit statements to little data. A server's own suit large jobs, and cost seconds over a few rows."""

from collections.abc import Mapping

_DELTA = "spark.databricks.delta."
# Over a few rows, Spark spends about half of a Delta statement's time on generating code.
CODEGEN, NO_CODEGEN = "spark.sql.codegen.factoryMode", "NO_CODEGEN"

# Delta rebuilds a table's state for each guarded write, by default in 50 tasks.
FEW_FILES: Mapping[str, str] = {_DELTA + "snapshotPartitions": "1"}
# Compacted tables of this size together have a few thousand files at most.
BYTES_OF_FEW_FILES = 16 << 30
# Of new input: a few thousand rows at most.
TINY_BYTES = 128 * 1024
# Of new input whose keys are looked up in a table of any size.
BROADCAST_BYTES = 4 << 20
SMALL_SHUFFLES: Mapping[str, str] = {
    "spark.sql.shuffle.partitions": "1",
    # It plans the statement again after each shuffle.
    "spark.sql.adaptive.enabled": "false",
}
ONE_TASK: Mapping[str, str] = {CODEGEN: NO_CODEGEN, "spark.sql.leafNodeDefaultParallelism": "1", **SMALL_SHUFFLES}
# Rewriting a small table takes a job fewer than marking its rows.
SMALL_MERGE: Mapping[str, str] = {**ONE_TASK, _DELTA + "merge.deletionVectors.persistent": "false"}
# The MERGE then computes its source twice, and repeats or loses rows unless both give exactly the same. A view's change
# may not: ties and sums of floats go by the order in which rows arrive.
REPEATABLE_SOURCE: Mapping[str, str] = {_DELTA + "merge.materializeSource": "none"}
SIZING_KEYS = frozenset((*FEW_FILES, *SMALL_MERGE, *REPEATABLE_SOURCE))
