"""Models over files, and files for them."""

import itertools
import json
import os

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dbt.adapters.lakeflow.errors import LakeflowError
from tests.support.project import model

_clock = itertools.count(1_700_000_000)


def from_files(arguments, materialized="streaming_table", columns="*", **config):
    stream = "stream " if materialized == "streaming_table" else ""
    return model(materialized, f"select {columns} from {stream}read_files({arguments})", **config)


def write_parquet(project, name, query):
    duckdb.sql(f"copy ({query}) to '{project.write(name, '')}' (format parquet)")


def parquet(options=None, **columns):
    """The bytes of a file as pyarrow, and so pandas, writes it."""
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(columns), sink, **options or {})
    return sink.getvalue().to_pybytes()


def deliver(project, files):
    """Write files in this order, each later than all before it, as the order in which they came decides types."""
    for name, content in files.items():
        os.utime(project.write(name, content), (time := next(_clock), time))


def refusal(project, arguments, columns="*"):
    with pytest.raises(LakeflowError) as refused:
        project.read(arguments, columns)
    return str(refused.value)


def write_with_spark(project, name, format_, query):
    folder = project.folder / "written"
    project.sql(f"insert overwrite directory '{folder}' using {format_} select /*+ coalesce(1) */ * from ({query})")
    (part,) = folder.glob("part-*")
    project.write(name, part.read_bytes())


def rescued(rows):
    """Rows that end with `_rescued_data`, with its entries other than the path in its place."""

    def entries(text):
        account = json.loads(text)
        assert account.pop("_file_path")
        return account

    return [(*row[:-1], row[-1] and entries(row[-1])) for row in rows]
