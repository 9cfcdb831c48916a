"""Editing Arrow arrays of any type. Only the strings that are cut ever become Python values."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from spotmark.corpus.cleaning.deletions import Cut, cut_bytes, spans_to_delete, without
from spotmark.errors import InputError

# The place of an array within a batch: the number of a column, and of each child on the way down.
Place: TypeAlias = tuple[int, ...]

_WITHOUT_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def is_text(kind: pa.DataType) -> bool:
    """Return whether a type holds strings or bytes of any length."""
    plain = pa.string(), pa.large_string(), pa.binary(), pa.large_binary()
    return kind in (*plain, *_WITHOUT_VIEWS)


def leaves(array: pa.Array, place: Place = ()) -> Iterator[tuple[Place, pa.Array]]:
    """Yield the innermost arrays of a nested one. A dictionary array counts as one of them."""
    children = _children(array)
    if not children:
        yield place, array
    for number, child in enumerate(children):
        yield from leaves(child, (*place, number))


def map_leaves(
    array: pa.Array, change: Callable[[Place, pa.Array], pa.Array], place: Place = ()
) -> pa.Array:
    """Replace each innermost array with another of the same type and length."""
    children = _children(array)
    if not children:
        return change(place, array)
    changed = [map_leaves(child, change, (*place, n)) for n, child in enumerate(children)]
    return _with_children(array, changed)


def _children(array: pa.Array) -> list[pa.Array]:
    if isinstance(array, pa.ExtensionArray):
        return [array.storage]
    if isinstance(array, pa.StructArray | pa.UnionArray):
        return [array.field(number) for number in range(array.type.num_fields)]
    if isinstance(array, pa.RunEndEncodedArray):
        return [array.run_ends, array.values]
    return [array.values] if array.type.num_fields else []


def _with_children(array: pa.Array, children: list[pa.Array]) -> pa.Array:
    """Rebuild a nested array, which must not be a slice, around other children."""
    if isinstance(array, pa.ExtensionArray):
        return pa.ExtensionArray.from_storage(array.type, children[0])
    buffers = array.buffers()[: array.type.num_buffers]
    return pa.Array.from_buffers(array.type, len(array), buffers, children=children)


def without_rows(array: pa.Array, rows: Sequence[int]) -> pa.Array:
    """Copy an array, less these rows. A mere slice would still hold their bytes."""
    starts = [0, *(row + 1 for row in rows)]
    ends = [*rows, len(array)]
    return pa.concat_arrays([array[start:end] for start, end in zip(starts, ends, strict=True)])


def with_cuts(array: pa.Array, cuts: Mapping[int, Sequence[Cut]]) -> pa.Array:
    """Apply cuts, which are listed by row, to an array that is no slice."""
    kind = array.type
    if not cuts:
        return array
    if isinstance(array, pa.ExtensionArray):
        return _with_children(array, [with_cuts(array.storage, cuts)])
    if isinstance(array, pa.DictionaryArray):
        left = [_cut_value(array[row].as_py(), cuts[row]) for row in cuts]
        dictionary = pa.concat_arrays([array.dictionary, pa.array(left, kind.value_type)])
        numbers = dict(zip(cuts, range(len(array.dictionary), len(dictionary)), strict=True))
        indices = _with_values(array.indices, numbers)
        return pa.DictionaryArray.from_arrays(indices, dictionary, ordered=kind.ordered)
    is_nested = kind.num_fields and any(cut.path for own in cuts.values() for cut in own)
    if not is_nested:
        return _with_values(array, {row: _cut_value(array[row].as_py(), cuts[row]) for row in cuts})
    children = _children(array)
    by_child: list[dict[int, list[Cut]]] = [defaultdict(list) for _ in children]
    for row, own in cuts.items():
        for cut in own:
            child, child_row = _follow(array, row, cut.path[0])
            by_child[child][child_row].append(cut.one_step_down())
    return _with_children(array, list(map(with_cuts, children, by_child)))


def _follow(array: pa.Array, row: int, step: Any) -> tuple[int, int]:
    """Return the number of the child to which a step leads from a row, and the row there."""
    if isinstance(array, pa.StructArray):
        return array.type.get_field_index(step), row
    if isinstance(array, pa.FixedSizeListArray):
        return 0, row * array.type.list_size + step
    if isinstance(array, pa.UnionArray | pa.RunEndEncodedArray):
        raise InputError(f"Text in a column of the type {array.type} cannot be cut.")
    return 0, array.offsets[row].as_py() + step


def _cut_value(value: Any, cuts: Sequence[Cut]) -> Any:
    if isinstance(value, bytes):
        return cut_bytes(value, cuts)
    if isinstance(value, str):
        return without(value, spans_to_delete(value, cuts))
    return without(value, [span for cut in cuts for span in cut.spans])


def _with_values(array: pa.Array, values: Mapping[int, Any]) -> pa.Array:
    pieces: list[pa.Array] = []
    done = 0
    for row in sorted(values):
        pieces += array[done:row], pa.array([values[row]], array.type)
        done = row + 1
    return pa.concat_arrays([*pieces, array[done:]])


class Scrubber:
    """Removes dropped and cut text from the places where Arrow keeps it after its row has gone.

    Those are dictionaries, and the buffers of views. A dictionary keeps its order and its other
    unused values, since they are a column's categories. So all batches must first go to `observe`.
    """

    def __init__(self, *, one_dictionary: bool) -> None:
        """With `one_dictionary`, batches that share a dictionary still do afterwards."""
        self._one_dictionary = one_dictionary
        self._used_before: dict[Place, set[Any]] = defaultdict(set)
        self._used_after: dict[Place, set[Any]] = defaultdict(set)
        self._changes: dict[Place, tuple[pa.Array, pa.Array]] = {}

    def observe(self, before: pa.RecordBatch, after: pa.RecordBatch) -> None:
        for batch, used in (before, self._used_before), (after, self._used_after):
            for place, leaf in text_dictionaries(batch):
                used[place].update(leaf.dictionary.take(leaf.indices.unique()).to_pylist())

    def scrub(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = [map_leaves(each, self._scrub, (n,)) for n, each in enumerate(batch.columns)]
        return pa.RecordBatch.from_arrays(columns, schema=batch.schema)

    def _scrub(self, place: Place, leaf: pa.Array) -> pa.Array:
        if leaf.type in _WITHOUT_VIEWS:
            return leaf.cast(_WITHOUT_VIEWS[leaf.type]).cast(leaf.type)
        if place not in self._used_before:
            return leaf
        if place not in self._changes:
            before, after = self._used_before[place], self._used_after[place]
            new = after - before if self._one_dictionary else set()
            gone, added = (sorted(values - {None}) for values in (before - after, new))
            self._changes[place] = (
                pa.array(gone, leaf.type.value_type),
                pa.array(added, leaf.type.value_type),
            )
        gone, added = self._changes[place]
        values = pa.concat_arrays([added, leaf.dictionary]).unique()
        values = values.filter(pc.invert(pc.is_in(values, gone)))
        indices = pc.index_in(leaf.dictionary, values).take(leaf.indices).cast(leaf.type.index_type)
        return pa.DictionaryArray.from_arrays(indices, values, ordered=leaf.type.ordered)


def text_dictionaries(batch: pa.RecordBatch) -> Iterator[tuple[Place, pa.Array]]:
    """Yield each dictionary array of strings in a batch, at any depth."""
    for number, column in enumerate(batch.columns):
        for place, leaf in leaves(column, (number,)):
            if not isinstance(leaf, pa.DictionaryArray):
                continue
            if leaf.type.value_type.num_fields:
                raise InputError("It has a dictionary of nested values, which cannot be cleaned.")
            if is_text(leaf.type.value_type):
                yield place, leaf
