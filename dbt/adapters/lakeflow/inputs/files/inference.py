"""Find the types that keep every value of some fields."""

from collections.abc import Mapping, Sequence

from dbt.adapters.lakeflow.inputs.files.conversion import Converter, as_text
from dbt.adapters.lakeflow.inputs.files.raw import RawField, RawFiles
from dbt.adapters.lakeflow.spec.files import FilesSpec
from dbt.adapters.lakeflow.sql.types import Type
from dbt.adapters.lakeflow.transport.client import Spark

# Over this many bytes, it pays to rule out most candidates on a few rows first.
_WORTH_A_SAMPLE = 4 << 20
_SAMPLE_ROWS = 1000


def first_fits(
    spark: Spark, spec: FilesSpec, raw: RawFiles, candidates: Mapping[RawField, Sequence[Type]], size: int
) -> dict[RawField, Type]:
    """For each field, the first candidate that all its values fit. The last is taken untried, and by an empty field."""
    if size > _WORTH_A_SAMPLE:
        candidates = _survivors(spark, spec, f"SELECT * FROM ({raw.query}) LIMIT {_SAMPLE_ROWS}", candidates, True)
    return {field: types[0] for field, types in _survivors(spark, spec, raw.query, candidates, False).items()}


def _survivors(
    spark: Spark, spec: FilesSpec, query: str, candidates: Mapping[RawField, Sequence[Type]], is_sample: bool
) -> dict[RawField, Sequence[Type]]:
    converter = Converter(spec.spelling, inferred=True)
    trials = [(field, type_) for field, types in candidates.items() for type_ in types[:-1]]
    tests = []
    for field, type_ in trials:
        misfit = converter.convert(field.column, field.type, type_).misfit() or "false"
        filled = "true" if is_sample else f"count_if(trim({as_text(field.column, field.type)}) <> '') > 0"
        tests.append(f"count_if({misfit}) = 0 AND {filled}")
    fits = dict(zip(trials, spark.row(f"SELECT {', '.join(tests)} FROM ({query})") if trials else (), strict=True))
    return {field: [*(t for t in types[:-1] if fits[field, t]), types[-1]] for field, types in candidates.items()}
