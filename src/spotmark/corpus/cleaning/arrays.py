"""Edit Arrow arrays of any type. Only the strings that are cut ever become Python values."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from spotmark.corpus.cleaning.deletions import Cut, cut_bytes, spans_to_delete, without
from spotmark.errors import InputError

# Where an array is within a batch: the number of its column, and of each child on the way down.
Place: TypeAlias = tuple[int, ...]

_NESTED_DICTIONARY = "It has a dictionary of nested values, which cannot be cleaned."
_WITHOUT_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def is_text(data_type: pa.DataType) -> bool:
    """Return whether a type holds strings or bytes of any length."""
    plain = pa.string(), pa.large_string(), pa.binary(), pa.large_binary()
    return data_type in (*plain, *_WITHOUT_VIEWS)


def leaves(arrays: Iterable[pa.Array], place: Place = ()) -> Iterator[tuple[Place, pa.Array]]:
    """Yield the innermost arrays of some columns, each with its place. A dictionary is a leaf."""
    for number, array in enumerate(arrays):
        if children := _children(array):
            yield from leaves(children, (*place, number))
        else:
            yield (*place, number), array


def _children(array: pa.Array) -> list[pa.Array]:
    """List the arrays that a nested array is made of. Any other array has none."""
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
    """Apply cuts, which are listed by row, to an array. It must not be a slice of another."""
    if not cuts:
        return array
    if isinstance(array, pa.ExtensionArray):
        return _with_children(array, [with_cuts(array.storage, cuts)])
    if isinstance(array, pa.DictionaryArray):
        left = [_cut_value(array[row].as_py(), cuts[row]) for row in cuts]
        dictionary = pa.concat_arrays([array.dictionary, pa.array(left, array.type.value_type)])
        numbers = dict(zip(cuts, range(len(array.dictionary), len(dictionary)), strict=True))
        indices = _with_values(array.indices, numbers)
        return pa.DictionaryArray.from_arrays(indices, dictionary, ordered=array.type.ordered)
    leads_deeper = any(cut.path for row_cuts in cuts.values() for cut in row_cuts)
    if isinstance(array, pa.FixedSizeListArray) and not leads_deeper:
        raise InputError("Its tokens are in lists of a fixed size, which cannot be cut.")
    if not (leads_deeper and array.type.num_fields):
        return _with_values(array, {row: _cut_value(array[row].as_py(), cuts[row]) for row in cuts})
    children = _children(array)
    by_child: list[dict[int, list[Cut]]] = [defaultdict(list) for _ in children]
    for row, row_cuts in cuts.items():
        for cut in row_cuts:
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
    """Apply cuts to the value of one cell: bytes, a string, or a list of token ids."""
    if isinstance(value, bytes):
        return cut_bytes(value, cuts)
    if isinstance(value, str):
        return without(value, spans_to_delete(value, cuts))
    return without(value, [span for cut in cuts for span in cut.spans])


def _with_values(array: pa.Array, values: Mapping[int, Any]) -> pa.Array:
    """Copy an array, with new values in the given rows."""
    pieces: list[pa.Array] = []
    done = 0
    for row in sorted(values):
        pieces += array[done:row], pa.array([values[row]], array.type)
        done = row + 1
    return pa.concat_arrays([*pieces, array[done:]])


class Scrubber:
    """This removes dropped and cut text from where Arrow keeps it after its row has gone.

    Those are dictionaries, and the buffers of views. A dictionary keeps its order and its other
    unused values, since they are a column's categories. So all batches must first go to `observe`.
    """

    def __init__(self, *, one_dictionary: bool) -> None:
        """Start empty. With `one_dictionary`, batches that share a dictionary go on sharing one."""
        self._one_dictionary = one_dictionary
        self._used_before: dict[Place, set[Any]] = defaultdict(set)
        self._used_after: dict[Place, set[Any]] = defaultdict(set)
        self._changes: dict[Place, list[pa.Array]] = {}  # The values removed and those added.

    def observe(self, before: pa.RecordBatch, after: pa.RecordBatch) -> None:
        """Note which strings of each dictionary a batch uses, before and after it is edited."""
        for batch, used in (before, self._used_before), (after, self._used_after):
            for place, leaf in leaves(batch.columns):
                if not isinstance(leaf, pa.DictionaryArray):
                    continue
                if leaf.type.value_type.num_fields:
                    raise InputError(_NESTED_DICTIONARY)
                if is_text(leaf.type.value_type):
                    used[place].update(leaf.dictionary.take(leaf.indices.unique()).to_pylist())

    def scrub(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Return an edited batch with no trace of the text that was dropped or cut."""
        columns = [self._scrub(column, (number,)) for number, column in enumerate(batch.columns)]
        return pa.RecordBatch.from_arrays(columns, schema=batch.schema)

    def _scrub(self, array: pa.Array, place: Place) -> pa.Array:
        """Rebuild each view and each dictionary of strings within an array."""
        if children := _children(array):
            scrubbed = [self._scrub(child, (*place, n)) for n, child in enumerate(children)]
            return _with_children(array, scrubbed)
        if array.type in _WITHOUT_VIEWS:
            return array.cast(_WITHOUT_VIEWS[array.type]).cast(array.type)
        if place not in self._used_before:
            return array
        if place not in self._changes:
            before, after = self._used_before[place] - {None}, self._used_after[place] - {None}
            new = after - before if self._one_dictionary else set()
            self._changes[place] = [
                pa.array(sorted(values), array.type.value_type) for values in (before - after, new)
            ]
        removed, added = self._changes[place]
        values = pa.concat_arrays([added, array.dictionary])
        values = values.filter(pc.invert(pc.is_in(values, removed))).unique()
        indices = pc.index_in(array.dictionary, values).take(array.indices)
        indices = indices.cast(array.type.index_type)
        return pa.DictionaryArray.from_arrays(indices, values, ordered=array.type.ordered)
