"""A streaming table after 1,000 updates, against a new one that loads the same files, in one run.

python -m benchmarks.old_model [--updates 1000] [--rounds 12]
"""

import argparse
from statistics import mean

from benchmarks.costs import live_heap_megabytes, peak_megabytes
from benchmarks.harness import COMMAND, WORK, run_models, server, write_project


def update(schema: str, number: int) -> float:
    (WORK / schema / f"landing/{number:05}.csv").write_text(f"id,amount\n{number},{number % 97}\n")
    return run_models(schema, files_loaded=1)[COMMAND].seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--updates", type=int, default=1000)
    # A mean over twelve holds one compaction of each table.
    parser.add_argument("--rounds", type=int, default=12)
    arguments = parser.parse_args()
    with server() as (_, output):
        for schema in ("old", "new"):
            models = {"loaded": "select * from stream read_files('landing')"}
            write_project(schema, output, {"+materialized": "streaming_table"}, models)
            (WORK / schema / "landing").mkdir()
            update(schema, 0)
        memory = []
        for number in range(1, arguments.updates):
            update("old", number)
            if (number + 1) % (arguments.updates // 10) == 0:
                memory.append(f"{live_heap_megabytes():.0f}")
        rounds = range(arguments.updates, arguments.updates + arguments.rounds)
        old, new = map(mean, zip(*([update(schema, n) for schema in ("old", "new")] for n in rounds), strict=True))
    print(f"\n| After {arguments.updates:,} updates | New | Ratio |\n|---|---|---|")
    print(f"| {old:.1f} s | {new:.1f} s | {old / new:.2f} |")
    print(f"\nThe server's live heap after each tenth of the updates: {', '.join(memory)} MB.")
    print(f"The client peaked at {peak_megabytes():.0f} MB over all commands.")


if __name__ == "__main__":
    main()
