"""This module groups a stream of items into batches of about one size."""

from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

from spotmark.errors import InputError

_ITEM_OVERHEAD = 16  # An empty item has its cost too.

_Item = TypeVar("_Item")
_Sized = TypeVar("_Sized", bound=Sized)


def batches_by_size(
    sized_items: Iterable[tuple[_Item, int]], min_size: int, max_items: int | None = None
) -> Iterator[tuple[list[_Item], int]]:
    """Group (item, size) pairs in order, and yield each batch of items with its total size.

    A batch ends as soon as its size reaches `min_size`, or it has `max_items` items. If reading
    the items raises InputError, those read before it are yielded first.

    >>> list(batches_by_size([("a", 2), ("b", 3), ("c", 1)], 4))
    [(['a', 'b'], 5), (['c'], 1)]
    """
    batch: list[_Item] = []
    total = 0
    try:
        for item, size in sized_items:
            batch.append(item)
            total += size
            if total >= min_size or len(batch) == max_items:
                yield batch, total
                batch = []
                total = 0
    except InputError:
        if batch:
            yield batch, total
        raise
    if batch:
        yield batch, total


def batches(items: Iterable[_Sized], min_length: int) -> Iterator[list[_Sized]]:
    """Group texts or arrays in order, ending each batch once their lengths reach `min_length`."""
    sized_items = ((item, len(item) + _ITEM_OVERHEAD) for item in items)
    return (batch for batch, _ in batches_by_size(sized_items, min_length))
