"""The table that `watch` keeps up to date on a terminal."""

from types import SimpleNamespace

from rich.console import Console

from dbt.adapters.lakeflow.cli.watch_display import Display


def test_a_failed_model_comes_first_with_the_start_of_its_error(capsys):
    status = Display([SimpleNamespace(name=name, kind="streaming_table") for name in ("fine", "broken")], 5)
    error = "[bold] " + "word " * 40 + "end\nOne such row: 7"
    status.failed("broken", error, 2)
    assert error in capsys.readouterr().out

    Console(width=200).print(status._table())
    _, first, second, _ = capsys.readouterr().out.splitlines()
    assert (first.split()[0], second.split()[0]) == ("broken", "fine")
    assert "[bold] word" in first
    assert first.rstrip().endswith("word ...")
