"""The rows that can be fitted or scored: those with a target and a weight above zero."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from linfit.model.calendar import with_calendar
from linfit.model.roles import Roles
from linfit.models.errors import DataError, Note, counted, listed
from linfit.models.frame import Frame
from linfit.models.solvers.arrays import BoolArray


def usable_rows(frame: Frame, roles: Roles, where: Callable[[int], str]) -> tuple[Frame, Counter[str]]:
    """The rows, with their calendar parts, and how many were dropped for each reason."""

    def refuse(faulty: BoolArray, problem: str) -> None:
        if faulty.any():
            raise DataError(f"{where(int(faulty.argmax()))}: {problem}")

    target = frame[roles.target]
    keep = ~target.gaps()
    dropped = Counter({f"no {roles.target}": int(frame.rows - keep.sum())})
    if roles.weight and roles.weight in frame.columns:
        weights = frame[roles.weight].values
        refuse(keep & ~(weights >= 0), f"the weight {roles.weight!r} is empty or negative. Write 0 to leave a row out.")
        dropped["a weight of 0"] = int((keep & (weights == 0)).sum())
        keep &= weights > 0
    for name in (roles.time, roles.cluster):
        if name and name in frame.columns:
            refuse(
                keep & frame[name].gaps(), f"{name!r} is empty, but splitting or resampling by it needs every row's."
            )
    if roles.classes:
        unknown = keep & (target.positions_in(roles.classes) < 0)
        label = target.labels[target.values[unknown.argmax()]] if unknown.any() else None
        refuse(
            unknown,
            f"{roles.target!r} is {label!r}, which training never saw. Its labels were {listed(roles.classes)}. "
            "Correct the label, or train again.",
        )
    kept = frame if keep.all() else frame.take(np.flatnonzero(keep))
    return with_calendar(kept, roles.calendar), +dropped


def dropped_notes(dropped: Counter[str]) -> list[Note]:
    return [Note(f"Dropped {counted(rows, 'row')} with {reason}.", warning=True) for reason, rows in dropped.items()]
