"""A classification as binary problems: the one pair, each class against the rest, or every pair."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal

import numpy as np

from linfit.models.base.errors import Note, listed
from linfit.models.solvers.rows import Block


@dataclass(frozen=True)
class Split:
    """One binary problem. Classes are positions in `Problem.classes`."""

    name: str
    positive: int
    classes: tuple[int, ...] | None = None  # those whose rows take part; None for all

    def block(self, block: Block) -> Block:
        """The rows that take part, with targets of 0 and 1."""
        if self.classes is not None:
            block = block.take(np.flatnonzero(np.isin(block.y, self.classes)))
        return replace(block, y=(block.y == self.positive).astype(float))


def split_classes(classes: Sequence[str], multi_class: Literal["ovr", "ovo"] = "ovr") -> tuple[str, list[Split]]:
    """The link, and the problem behind each output in the order that the link expects."""
    if len(classes) == 2:
        return "logistic", [Split(classes[1], 1)]
    if multi_class == "ovr":
        return "ovr", [Split(label, k) for k, label in enumerate(classes)]
    pairs = combinations(range(len(classes)), 2)
    return "ovo", [Split(f"{classes[j]} vs {classes[i]}", j, (i, j)) for i, j in pairs]


def separation_notes(names: Sequence[str], remedy: str) -> tuple[Note, ...]:
    """For the outputs whose unpenalised loss has no minimum."""
    if not names:
        return ()
    text = (
        f"The classes separate perfectly on some or all rows (for {listed(names)}), so the loss has no minimum. "
        f"The fit stopped within tolerance of its limit, and the largest coefficients' sizes mean little. {remedy}"
    )
    return (Note(text),)
