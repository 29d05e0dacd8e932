"""From the columns that a file stores to those that it offers: twins are one, and partition folders add their own."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import pyarrow as pa

from linfit.io.cells import text_scalar
from linfit.io.formats import Names, name_key
from linfit.models.base.errors import DataError, listed


class FileColumns:
    def __init__(self, place: str, stored: Sequence[str], partition: Mapping[str, str]) -> None:
        self._place, self._stored = place, stored
        self._positions: dict[str, list[int]] = {}
        for position, name in enumerate(stored):
            self._positions.setdefault(name_key(name), []).append(position)
        added = {name: value for name, value in partition.items() if name_key(name) not in self._positions}
        self._partition = {name_key(name): value for name, value in added.items()}
        firsts = [name if self._positions[name_key(name)][0] == at else "" for at, name in enumerate(stored)]
        self.names = Names(place, [*firsts, *added])

    def positions(self, names: Iterable[str]) -> list[int]:
        """The stored columns that have to be read for these names."""
        return list(dict.fromkeys(position for name in names for position in self._positions.get(name_key(name), ())))

    def cells(self, name: str, stored: Callable[[int], pa.ChunkedArray], rows: int) -> pa.ChunkedArray:
        """The column of that name, given each stored column by its position."""
        if name_key(name) in self._partition:
            return pa.chunked_array([pa.repeat(text_scalar(self._partition[name_key(name)]), rows)])
        positions = self.positions([name])
        first, *twins = map(stored, positions)
        if not all(_same(first, twin) for twin in twins):
            shown = listed(f"{self._stored[position]!r} (column {position + 1})" for position in positions)
            raise DataError(f"{self._place}: column {name!r} is ambiguous: {shown} differ. Rename all but one.")
        return first


def _same(first: pa.ChunkedArray, second: pa.ChunkedArray) -> bool:
    """NaN equals nothing, but its spelling does."""
    are_floats = pa.types.is_floating(first.type) and first.type == second.type
    return first.equals(second) or (are_floats and first.cast(pa.string()).equals(second.cast(pa.string())))
