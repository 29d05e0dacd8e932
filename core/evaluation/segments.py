"""Cutting rows into groups to compare: by the levels of some columns, or by bands of a number."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from linfit.model.effects import natural_order
from linfit.model.roles import GroupKey, split_rows
from linfit.models.base.arrays import IntArray
from linfit.models.base.errors import ConfigError
from linfit.models.base.frame import MISSING, Column, Frame
from linfit.models.base.terms import number_text


def positions_of(frame: Frame, columns: Sequence[str]) -> tuple[list[GroupKey], IntArray]:
    """The combinations of levels that occur, and each row's position among them."""
    members, positions = split_rows(frame, columns), np.empty(frame.rows, np.intp)
    for position, rows in enumerate(members.values()):
        positions[rows] = position
    return list(members), positions


def in_order(keys: Sequence[GroupKey], known: Sequence[Sequence[str]] = ()) -> list[GroupKey]:
    """By each column's natural order, or else that of its `known` levels or its spelling. Missing values are last."""
    levels = known or [sorted({level for level in column if level is not None}) for column in zip(*keys, strict=True)]
    ranks = [{level: rank for rank, level in enumerate([*(natural_order(own) or own), None])} for own in levels]
    return sorted(keys, key=lambda key: [rank[level] for rank, level in zip(ranks, key, strict=True)])


def parse_bands(options: Iterable[str]) -> dict[str, tuple[float, ...]]:
    """From options such as age=25,40,65."""
    bands = {}
    for option in options:
        name, _, text = option.rpartition("=")
        try:
            cuts = tuple(map(float, text.split(",")))
        except ValueError:
            cuts = (math.nan,)
        if not name.strip() or not all(map(math.isfinite, cuts)) or any(low >= high for low, high in pairwise(cuts)):
            raise ConfigError(f"--bands {option} needs a column and rising numbers, as in --bands age=25,40,65.")
        if name.strip() in bands:
            raise ConfigError(f"--bands names {name.strip()!r} twice. Keep one.")
        bands[name.strip()] = cuts
    return bands


def bands_advice(column: str) -> str:
    return f"If they are numbers, give bands, as in --bands {column}=25,40,65."


def band_names(cuts: Sequence[float]) -> tuple[str, ...]:
    ends = list(map(number_text, cuts))
    return (f"under {ends[0]}", *(f"{low} to under {high}" for low, high in pairwise(ends)), f"{ends[-1]} or more")


def banded(column: Column, cuts: Sequence[float]) -> Column:
    """Each cut starts a band, as ages are spoken of: someone of 65 is in "65 or more"."""
    codes = np.where(column.missing(), MISSING, np.searchsorted(cuts, column.values, side="right"))
    return Column("categorical", codes.astype(np.int32), band_names(cuts))
