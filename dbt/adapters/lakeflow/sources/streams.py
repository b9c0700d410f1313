"""Find the streams of a model's flows, and recognise those that the checkpoint has already."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.checkpoint.state import Stream
from dbt.adapters.lakeflow.config import limits
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.config.profile.paths import PathResolver
from dbt.adapters.lakeflow.errors import FULL_REFRESH, ConfigError, StateError
from dbt.adapters.lakeflow.sources.base import Source
from dbt.adapters.lakeflow.sources.files.spec import read_files_spec
from dbt.adapters.lakeflow.sources.registry import source_of
from dbt.adapters.lakeflow.sql.extensions.flows import NAME_IT, Flow, split_flows
from dbt.adapters.lakeflow.sql.extensions.forms import FileCall, Form, find_forms
from dbt.adapters.lakeflow.sql.tokens import fingerprint, normalized_tokens
from dbt.adapters.lakeflow.wording import a


@dataclass(frozen=True)
class Streams:
    # Each flow, with the stream that each of its streamed forms reads. A backfill has none.
    flows: list[tuple[Flow, dict[Form, Stream]]]
    sources: Mapping[Stream, Source]
    # What the checkpoint keeps: these streams, and those that the query no longer has.
    known: list[Stream]


def find_streams(model: ModelSpec, resolver: PathResolver, known: Sequence[Stream]) -> Streams:
    """Split a model's query into flows, and match their streams with the `known` ones of its checkpoint."""
    flows = split_flows(model.sql) if model.copy is None else [Flow(None, model.sql)]
    limits.FLOWS.check(len(flows), "Its query", "Spread them over several models, and stream those into this one.")
    if model.is_operation:
        # Each location that is copied into the table is a flow of its own.
        (source,) = _sources(model, flows[0], resolver).values()
        _refuse_overlap(source.name, [stream.input for stream in known], resolver)
        flows = [Flow(source.name, model.sql)]
    read = [(flow, _sources(model, flow, resolver)) for flow in flows]
    if not any(forms for _, forms in read):
        raise ConfigError(
            f"The query of {a(model.kind)} model must read a stream.",
            "Select from stream(ref(...)) or stream read_files(...), or make the model a materialized_view.",
        )
    written = _told_apart(read)
    streams = recognise(list(written), known)
    sources = {streams[stream]: source for stream, source in written.items()}
    keys = {stream.key for stream in sources}
    removed = [replace(stream, removed=True) for stream in known if stream.key not in keys]
    return Streams(
        [(flow, {form: streams[_stream(flow, source)] for form, source in forms.items()}) for flow, forms in read],
        sources,
        sorted([*sources, *removed], key=lambda stream: stream.key),
    )


def recognise(written: Sequence[Stream], known: Sequence[Stream]) -> dict[Stream, Stream]:
    """Map each stream to itself with the tag that it had before, or with a new one.

    A flow may gain or lose its name.
    """
    found: dict[Stream, Stream] = {}
    unclaimed = list(known)

    def claim(stream: Stream, old: Stream) -> None:
        unclaimed.remove(old)
        found[stream] = replace(stream, tag=old.tag, first_name=old.first_name)

    names = {old.flow for old in known}
    for old in known:
        heirs = [stream for stream in written if (stream.input, stream.flow) == (old.input, old.flow)]
        if old.flow is None:
            # Its SQL tells if it has gained a name, though another flow now has none.
            named = [stream for stream in written if stream.input == old.input and stream.flow not in names]
            heirs = sorted([*heirs, *named], key=lambda stream: stream.definition != old.definition)
            heirs = [stream for stream in heirs if stream.flow is None or stream.definition == old.definition]
        if heirs and heirs[0] not in found:
            claim(heirs[0], old)
    returning = [stream for stream in found if replace(found[stream], removed=True) in known]
    for name in dict.fromkeys(stream.input for stream in written):
        new = [stream for stream in written if stream.input == name and stream not in found]
        gone = [old for old in unclaimed if old.input == name and not old.removed]
        if len(new) == len(gone) == 1 and not (new[0].flow and gone[0].flow):
            claim(new[0], gone[0])
    gone = [old for old in unclaimed if not old.removed]
    for stream in returning:
        _refuse_repeats(stream, [old for old in gone if old.input == stream.input])
    for stream in written:
        if stream not in found:
            earlier = [old for old in unclaimed if old.input == stream.input and not (old.flow and stream.flow)]
            _refuse_repeats(stream, [*earlier, *gone])
            taken = len({other.key for other in (*known, *found.values()) if other.stem == stream.input})
            found[stream] = replace(stream, tag=f"#{taken}" if taken else "")
    return found


def _refuse_repeats(new: Stream, gone: Sequence[Stream]) -> None:
    """Refuse a new stream that may be an old one in disguise. It would be read from its start, and repeat every row."""
    for old in gone:
        if old.input == new.input:
            way_back = (
                f"Name it `{old.flow}` again" if old.flow else "Run it as it was, then name it in an edit of its own"
            )
            raise StateError(
                f"The flow that streamed {old.input} is gone, and another would read its rows again.",
                f"{way_back}. Or: {FULL_REFRESH}",
            )
        if new.flow in (None, old.flow):
            raise StateError(
                f"It has streamed {old.input}, and now streams {new.input} instead.",
                f"If its rows are new, begin its flow with a new {NAME_IT}. Or: {FULL_REFRESH}",
            )


def _refuse_overlap(location: str, copied: Sequence[str], resolver: PathResolver) -> None:
    def folder(name: str) -> str:
        return read_files_spec(FileCall(name, ()), resolver).folder.rstrip("/") + "/"

    for other in copied:
        if other != location and (
            folder(other).startswith(folder(location)) or folder(location).startswith(folder(other))
        ):
            raise StateError(
                f"{location} overlaps {other}, which has been copied from, so a file could be loaded twice.",
                f"Keep {other} as `source`, and pick files with `pattern` or `files`. Or copy from a folder beside it.",
            )


def _sources(model: ModelSpec, flow: Flow, resolver: PathResolver) -> dict[Form, Source]:
    forms = find_forms(flow.sql)
    if model.copy is not None:
        if len(forms) != 1 or not isinstance(forms[0].source, FileCall):
            raise ConfigError(
                "A copy_into model selects from exactly one read_files(...).",
                "For example: select * from read_files('landing/orders', format => 'csv').",
            )
        return {forms[0]: source_of(forms[0].source, resolver, model=model)}
    return {form: source_of(form.source, resolver, form.options, model) for form in forms if form.streamed}


def _told_apart(read: Sequence[tuple[Flow, Mapping[Form, Source]]]) -> dict[Stream, Source]:
    names = [flow.name for flow, _ in read if flow.name]
    for name in names:
        if names.count(name) > 1:
            raise ConfigError(f"Two flows are named `{name}`.", "Give each a name of its own.")
    written: dict[Stream, Source] = {}
    for flow, forms in read:
        own: dict[Stream, Source] = {}
        for source in forms.values():
            stream = _stream(flow, source)
            if stream in written or own.setdefault(stream, source) != source:
                raise ConfigError(
                    f"Two streams of {stream.input} cannot be told apart.",
                    f"Make each a branch of the top-level `union all`, and begin it with its own {NAME_IT}.",
                )
        written |= own
    return written


def _stream(flow: Flow, source: Source) -> Stream:
    return Stream(source.name, flow.name, definition=fingerprint(normalized_tokens(flow.sql)))
