"""Change data capture in plain Python. An event is (key, sequence, is_delete, values)."""

from collections import defaultdict


def _timelines(events):
    by_key = defaultdict(lambda: defaultdict(list))
    for key, sequence, is_delete, values in events:
        by_key[key][sequence].append((is_delete, values))
    for key, moments in by_key.items():
        yield key, [(sequence, *max(moments[sequence], key=_strength)) for sequence in sorted(moments)]


def _strength(event):
    is_delete, values = event
    return is_delete, [(value is not None, value) for value in values]


def current_rows(events):
    return [(*key, *timeline[-1][2]) for key, timeline in _timelines(events) if not timeline[-1][1]]


def history_rows(events, tracked=slice(None)):
    rows = []
    for key, timeline in _timelines(events):
        version = None
        for sequence, is_delete, values in timeline:
            if version and not is_delete and version[0][tracked] == values[tracked]:
                version = values, version[1]
                continue
            if version:
                rows.append((*key, *version[0], version[1], sequence))
            version = None if is_delete else (values, sequence)
        if version:
            rows.append((*key, *version[0], version[1], None))
    return rows
