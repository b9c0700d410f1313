"""Models over files, and files for them."""

import json

import duckdb

from tests.support.project import model


def from_files(arguments, materialized="streaming_table", columns="*", **config):
    stream = "stream " if materialized == "streaming_table" else ""
    return model(materialized, f"select {columns} from {stream}read_files({arguments})", **config)


def write_parquet(project, name, query):
    duckdb.sql(f"copy ({query}) to '{project.write(name, '')}' (format parquet)")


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
