"""Sets of whole numbers as sorted ranges, each its first and its last."""

from collections.abc import Iterable, Sequence

Range = tuple[int, int]


def without(ranges: Iterable[Sequence[int]], removed: Iterable[Sequence[int]]) -> list[Range]:
    rest, holes = [], sorted(((first, last) for first, last in removed if first <= last), reverse=True)
    for first, last in ranges:
        while holes and holes[-1][0] <= last and first <= last:
            low, high = holes[-1]
            if first < low:
                rest.append((first, low - 1))
            first = max(first, high + 1)
            if high <= last:  # otherwise it may reach into the next range too
                holes.pop()
        if first <= last:
            rest.append((first, last))
    return rest


def count_in(ranges: Iterable[Sequence[int]]) -> int:
    return sum(last - first + 1 for first, last in ranges)
