"""The units and clocks that a model's numbers are in. Whoever applies its table by hand or in SQL needs them."""

from collections import defaultdict
from collections.abc import Iterator

from linfit.io.formats import ColumnFormat
from linfit.io.zones import LOCAL
from linfit.model.predictor import Predictor
from linfit.models.base.errors import listed


def unit_notes(predictor: Predictor) -> list[str]:
    """A sentence for each unit, which names the columns that are in it."""
    roles = predictor.roles
    inputs = [roles.calendar[name][0] if name in roles.calendar else name for name in predictor.used]
    columns = defaultdict(list)
    for name in dict.fromkeys([*inputs, roles.target]):
        for unit in _units(predictor.formats[name]) if name in predictor.formats else ():
            columns[unit].append(name)
    return [f"{listed(names, limit=1000)}: {unit}." for unit, names in columns.items()]


def _units(format: ColumnFormat) -> Iterator[str]:
    if format.unit:
        yield "in percent, so 5% is 5, not 0.05" if format.unit == "%" else f"in {format.unit}"
    if format.duration:
        yield "in seconds"
    if format.kind == "number" and format.thousands == ".":
        yield "trained with points between thousands, so 1.200 is 1200"
    if format.kind == "date" and format.zone not in ("", "UTC"):
        yield (
            "on the clock as written, whatever its offset" if format.zone == LOCAL else f"on the clock of {format.zone}"
        )
