"""A file is the same file after it was moved or packed, and is no file until it is whole."""

import gzip
import os

from tests.support.files import deliver, from_files, parquet


def move(project, old, new, keeps_time=True):
    """An object store gives a moved file a new time."""
    target = project.folder / new
    target.parent.mkdir(parents=True, exist_ok=True)
    (project.folder / old).rename(target)
    if not keeps_time:
        os.utime(target)


def pack(project, name, keep=False):
    project.write(f"{name}.gz", gzip.compress((project.folder / name).read_bytes()))
    if not keep:
        project.remove(name)


def ids(project, name):
    return [id_ for (id_,) in project.rows(name, "id")]


def test_a_file_that_was_moved_or_packed_is_not_new(slow_project):
    project = slow_project
    project.models(orders=from_files("'csv'", columns="id"), typed=from_files("'parquet'", "copy_into"))
    names = ("1.csv", "2.csv", "in/3.csv", "4.csv", "5.csv", "o.csv.part", "p.csv._COPYING_")
    deliver(project, {f"csv/{name}": f"id\n{number}\n" for number, name in enumerate(names, 1)})
    deliver(project, {"parquet/1.parquet": parquet(id=[1])})
    project.run()
    assert ids(project, "orders") == [1, 2, 3, 4, 5]

    move(project, "csv/1.csv", "csv/archive/1.csv")
    pack(project, "csv/2.csv")
    move(project, "csv/in/3.csv", "csv/done/3.csv", keeps_time=False)
    move(project, "csv/4.csv", "csv/loaded-4.csv")
    pack(project, "csv/5.csv", keep=True)
    move(project, "parquet/1.parquet", "parquet/archive/1.parquet", keeps_time=False)
    moved = project.run()
    assert (moved.refresh("orders"), moved.refresh("typed")) == ("no_op", "no_op")
    assert "only moved or packed are not loaded again (5), such as csv/2.csv.gz, which was csv/2.csv" in moved.output

    move(project, "csv/o.csv.part", "csv/o.csv")
    move(project, "csv/archive/1.csv", "csv/archive/old/1.csv")
    deliver(project, {"csv/1.csv": "id\n8\n"})
    assert project.run("-s", "orders").response("orders")["files_loaded"] == 2
    assert (ids(project, "orders"), ids(project, "typed")) == ([1, 2, 3, 4, 5, 6, 8], [1])
    project.run("--full-refresh")
    project.run("-s", "orders")
    assert (ids(project, "orders"), ids(project, "typed")) == ([1, 2, 3, 4, 5, 6, 8], [1])


def test_a_new_file_that_looks_like_one_that_is_gone_is_loaded(slow_project):
    project = slow_project
    project.models(orders=from_files("'csv'", columns="id"), asked_for=from_files("'csv/*.tmp', format => 'csv'"))
    before = {"in/a.csv": 1, "2024-01-01/b.csv": 2, "day=1/c.csv": 3, "d.csv": 4, "e.csv": 5, "f.tmp": 6}
    deliver(project, {f"csv/{name}": f"id\n{id_}\n" for name, id_ in before.items()})
    project.run()
    move(project, "csv/in/a.csv", "csv/out/a.csv")
    time = (project.folder / "csv/out/a.csv").stat().st_mtime
    os.utime(project.write("csv/out/a.csv", "id\n7\n"), (time, time))
    move(project, "csv/2024-01-01/b.csv", "csv/2024-01-02/b.csv", keeps_time=False)
    move(project, "csv/day=1/c.csv", "csv/day=2/c.csv")
    project.write("csv/d.csv", "id\n8\n")
    pack(project, "csv/d.csv")
    project.write("csv/copies/e.csv", "id\n5\n")
    project.run()
    assert ids(project, "orders") == [1, 2, 2, 3, 3, 4, 5, 5, 7, 8]
    assert ids(project, "asked_for") == [6]
