"""How long to wait before another try."""

import random
from collections.abc import Iterator

_FIRST, _LONGEST = 0.5, 8


def growing_waits(count: int) -> Iterator[float]:
    """Yield waits in seconds. They vary a little, so that two runs which collided do not collide again."""
    return (min(_FIRST * 2 ** min(number, 10), _LONGEST) * random.uniform(0.75, 1.25) for number in range(count))
