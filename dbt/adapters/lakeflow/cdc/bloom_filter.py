"""A Bloom filter, as a constant SQL condition that lets through a batch's keys, and few others.

Delta's MERGE joins source and table three times, shuffling the whole table for each. This thins it out in the scan.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from dbt.adapters.lakeflow.cdc.events import EventShape
from dbt.adapters.lakeflow.sql.quoting import literal

# One other key in this many gets through.
_BITS_PER_KEY = 16
# The test is written into the table's log, at five characters a key.
_MOST_KEYS = 50_000
_WORD = 32


@dataclass(frozen=True)
class BloomFilter:
    words: Sequence[int]

    @classmethod
    def of(cls, size: int, bits: Iterable[int]) -> "BloomFilter":
        words = [0] * (size // _WORD)
        for bit in bits:
            words[bit // _WORD] |= 1 << bit % _WORD
        return cls(words)

    def passes(self, keys: Sequence[str]) -> str:
        """Return a condition on these key expressions that is true for the batch's keys, and few others."""
        bit = _bit(", ".join(keys), len(self.words) * _WORD)
        words = f"from_json({literal(json.dumps(self.words, separators=(',', ':')))}, 'array<bigint>')"
        return f"bit_get({words}[CAST({bit} DIV {_WORD} AS int)], CAST({bit} % {_WORD} AS int)) = 1"


def bloom_filter_size(events: int) -> int | None:
    """Return the size in bits for this many events, or None where a Bloom filter does not pay."""
    return (events * _BITS_PER_KEY // _WORD + 1) * _WORD if events <= _MOST_KEYS else None


def bits_query(shape: EventShape, events: str, size: int) -> str:
    """Return a query for the bits that the events' keys set, as a JSON list."""
    return f"SELECT to_json(collect_set({_bit(shape.keys, size)})) FROM ({events})"


def _bit(keys: str, size: int) -> str:
    return f"pmod(xxhash64({keys}), {size})"
