"""Finding a column among a file's names."""

from collections import defaultdict
from collections.abc import Sequence

from linfit.models.errors import DataError, listed, suggest
from linfit.tables.formats import name_key
from linfit.tables.labels import trim

MAX_COLUMNS = 20_000


class Names:
    """A file's column names. With `exact_first`, as in a data frame, `x` and `X` may be two columns."""

    def __init__(self, place: str, names: Sequence[str], exact_first: bool = False) -> None:
        if len(names) > MAX_COLUMNS:
            raise DataError(f"{place} has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}. Remove some.")
        self.all = list(map(trim, names))
        self._place, self._exact_first = place, exact_first
        self._positions = defaultdict(list)
        for position, name in enumerate(self.all):
            self._positions[name_key(name)].append(position)

    def __contains__(self, name: str) -> bool:
        return name_key(name) in self._positions

    def position(self, name: str, advice: str = "") -> int:
        found = self._positions.get(name_key(name), [])
        if len(found) > 1 and self._exact_first:
            found = [position for position in found if self.all[position] == trim(name)] or found
        if not found:
            nearest = suggest(name, (known[:80] for known in self.all if known)) if any(self.all) else ""
            raise DataError(f"{self._place} has no column {name!r}. {advice or nearest}".rstrip())
        if len(found) > 1:
            twins = listed(f"{self.all[position]!r} (column {position + 1})" for position in found)
            raise DataError(f"{self._place}: column {name!r} is ambiguous: there are {twins}. Rename all but one.")
        return found[0]
