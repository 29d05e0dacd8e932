"""What the features are in one set of training rows: their levels, ranges and fill values."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from linfit.models.base.errors import DataError
from linfit.models.base.frame import Frame, Kind, Source
from linfit.models.base.medians import medians

MAX_LEVELS = 1000


@dataclass(frozen=True)
class Feature:
    """One column, as it occurs in the rows being fitted."""

    name: str
    kind: Kind
    has_gaps: bool = False
    labels: tuple[str, ...] = ()  # most frequent first
    pooled: bool = False  # there are rarer labels than those listed, and they get no terms of their own


def learn_features(
    source: Source, kinds: Mapping[str, Kind], max_levels: int | None = MAX_LEVELS
) -> tuple[Feature, ...]:
    def survey(frame: Frame) -> list[tuple[bool, dict[str, int]]]:
        columns = [frame[name] for name in kinds]
        return [(bool(c.gaps().any()), c.label_counts() if c.kind == "label" else {}) for c in columns]

    has_gaps = dict.fromkeys(kinds, False)
    counts: dict[str, Counter[str]] = {name: Counter() for name in kinds}
    for surveyed in source.map(survey):
        for name, (gaps, label_counts) in zip(kinds, surveyed, strict=True):
            has_gaps[name] |= gaps
            counts[name].update(label_counts)
    return tuple(_feature(name, kind, has_gaps[name], counts[name], max_levels) for name, kind in kinds.items())


def _feature(name: str, kind: Kind, has_gaps: bool, counts: Counter[str], max_levels: int | None) -> Feature:
    # Ties go by spelling, so that the order of the rows does not matter.
    labels = sorted(counts, key=lambda label: (-counts[label], label))
    if max_levels is None or len(labels) <= max_levels:
        return Feature(name, kind, has_gaps, tuple(labels))
    return Feature(name, kind, has_gaps, tuple(labels[: max_levels - 1]), pooled=True)


def learn_fill(source: Source, features: Sequence[Feature], estimator: Any) -> dict[str, Any]:
    """The median or most frequent label, for each column where a gap is not a value of its own."""
    if estimator.numeric_only:
        refuse_all_but_numbers(features, estimator)
        return {}
    keeps_gaps = ("label", "number", "date") if estimator.form == "rules" else ("label",)
    filled = [feature for feature in features if not (feature.has_gaps and feature.kind in keeps_gaps)]
    middle = medians(source, [feature.name for feature in filled if feature.kind != "label"])
    return {feature.name: feature.labels[0] if feature.kind == "label" else middle[feature.name] for feature in filled}


def refuse_all_but_numbers(features: Sequence[Feature], estimator: Any) -> None:
    for feature in features:
        if feature.kind != "number" or feature.has_gaps:
            fault = "has gaps" if feature.kind == "number" else f"holds {feature.kind}s"
            raise DataError(
                f"{estimator.name} needs a number in every cell, but column {feature.name!r} {fault}. "
                "Correct the column, or leave it out with data.exclude."
            )
