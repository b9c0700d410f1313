"""What one `stream read_files`, or a `copy_into`, has to load."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.checkpoint.checkpoint import FolderPosition
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.sources.files.ledger import Entry
from dbt.adapters.lakeflow.sources.files.new_files import Step, next_step
from dbt.adapters.lakeflow.sources.files.reader import FilesRead, NoSchemaYet, NoWholeRecord, Purpose, read_files
from dbt.adapters.lakeflow.sources.files.spec import FilesSpec
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.extensions.forms import uses_file_metadata
from dbt.adapters.lakeflow.sql.names import Column

# Of files that are passed over, the newest show the columns.
_SAMPLED_FILES = 100


@dataclass(frozen=True)
class NewFiles:
    spec: FilesSpec
    step: Step
    read: FilesRead

    @property
    def is_columnar(self) -> bool:
        return self.read.position.format in ("parquet", "orc")

    @property
    def ledger_rows(self) -> list[dict[str, object]]:
        entries = [Entry(file, True, self.read.digests.get(file.name)) for file in self.read.files]
        entries += [Entry(file, False) for file in self.step.passed_over]
        entries += [entry for move in self.step.moves for entry in move.entries]
        return [entry.row(self.spec) for entry in entries]


def read_new_files(
    spark: Spark, spec: FilesSpec, step: Step, known: FolderPosition | None, purpose: Purpose
) -> NewFiles:
    if step.passed_over:
        sample = sorted(step.passed_over, key=lambda file: file.modified)[-_SAMPLED_FILES:]
        known = read_files(spark, spec, sorted(sample), known, purpose).position
    while True:
        try:
            return NewFiles(spec, step, read_files(spark, spec, step.files, known, purpose))
        except (NoSchemaYet, NoWholeRecord):
            if not step.later:
                raise
            # The oldest files hold no records, so the next step's must show the columns.
            following = next_step(spec, step.later)
            step = replace(step, files=sorted(step.files + following.files), later=following.later)


def purpose_of(model: ModelSpec, known: FolderPosition | None, stored: Sequence[Column], is_shared: bool) -> Purpose:
    """`stored` are the columns of the model's table, which others write to as well if it `is_shared`."""
    purpose = Purpose(
        with_metadata=uses_file_metadata(model.sql),
        stored_types=model.types_of_input_columns,
        texts=model.text_columns,
        is_continued=True,
        may_retype=True,
    )
    if model.copy is None:
        return purpose
    # A column that the table had before any file brought it has a type that someone chose.
    inferred = {name.lower() for name, _ in known.columns} - set(known.typed_by_table) if known else set()
    chosen = model.passed_on({c.name: str(c.tree) for c in stored if c.name.lower() not in inferred})
    by_number = re.search(r"\b_c\d+\b", model.sql)
    names = [column.name for column in stored] or list(model.declared_types)
    return replace(
        purpose,
        strict=True,
        may_retype=not (chosen or is_shared),
        stored_types={**chosen, **purpose.stored_types},
        positional=() if by_number else list(model.passed_on(dict.fromkeys(names, ""))),
    )
