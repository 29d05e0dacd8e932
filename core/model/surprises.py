"""What new data holds and training never saw: a first missing value, an unseen level, a new group."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from linfit.model.predictor import Predictor
from linfit.model.privacy import group_hash, level_hash
from linfit.model.roles import dropped_notes, group_text, split_rows
from linfit.models.base.errors import DataError, Note, counted, listed
from linfit.models.base.frame import Frame
from linfit.models.base.terms import value_text

Where = Callable[[int], str]  # a row's place, for a message

_EXAMPLES = 4


@dataclass
class Surprises:
    """Rows counted by column and kind of surprise, with a few examples of each."""

    rows: Counter[tuple[str, str]] = field(default_factory=Counter)
    examples: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    dropped: Counter[str] = field(default_factory=Counter)
    notes: dict[Note, None] = field(default_factory=dict)

    def count(self, key: tuple[str, str], rows: int, examples: Sequence[str] = ()) -> None:
        self.rows[key] += rows
        self.examples[key] = list(dict.fromkeys([*self.examples.get(key, ()), *examples]))[:_EXAMPLES]

    def merge(self, other: "Surprises") -> None:
        for key, rows in other.rows.items():
            self.count(key, rows, other.examples[key])
        self.dropped += other.dropped
        self.notes |= other.notes

    def look(self, predictor: Predictor, frame: Frame, where: Where, strict: bool = False) -> None:
        """Count the frame's surprises or, if `strict`, refuse the first."""
        # A matrix has neither levels nor missing values.
        for name in predictor.used if frame.matrix is None else ():
            self._look_at_feature(predictor, frame, name, where, strict)
        if predictor.roles.by:
            self._look_at_groups(predictor, frame, where, strict)

    def as_notes(self, predictor: Predictor) -> list[Note]:
        counts = [Note(self._sentence(predictor, *key, rows), warning=True) for key, rows in self.rows.items()]
        return [*self.notes, *dropped_notes(self.dropped), *counts]

    def _look_at_feature(self, predictor: Predictor, frame: Frame, name: str, where: Where, strict: bool) -> None:
        column, feature = frame[name], predictor.encoder.features[name]
        if not feature.has_missing and (missing := column.missing()).any():
            if strict or name not in predictor.fill:
                why = "--strict refuses that" if strict else "this model has no value to fill it with"
                raise DataError(
                    f"{where(int(missing.argmax()))}: {name!r} is missing, but never was in training; {why}."
                )
            self.count((name, "missing"), int(missing.sum()))
        if column.kind != "categorical":
            return
        known = set(feature.levels)
        if feature.hidden:
            format = predictor.formats[name]
            known.update(level for level in set(column.levels) - known if level_hash(level, format) in feature.hidden)
        unseen = column.positions_in(list(known), missing=0) < 0
        if unseen.any():
            levels = [column.levels[code] for code in dict.fromkeys(column.values[unseen][:1000].tolist())]
            if strict:
                raise DataError(
                    f"{where(int(unseen.argmax()))}: {name!r} is {levels[0]!r}, a level unseen in training; "
                    "--strict refuses that."
                )
            self.count((name, "level"), int(unseen.sum()), [repr(level) for level in levels])

    def _look_at_groups(self, predictor: Predictor, frame: Frame, where: Where, strict: bool) -> None:
        by, formats = predictor.roles.by, predictor.formats
        for key, rows in split_rows(frame, by).items():
            if key in predictor.groups or group_hash(key, by, formats) in predictor.pooled_groups:
                continue
            if strict:
                raise DataError(f"{where(int(rows[0]))}: the group {group_text(key)} is new; --strict refuses that.")
            self.count((listed(predictor.roles.by), "group"), len(rows), [repr(group_text(key))])

    def _sentence(self, predictor: Predictor, name: str, surprise: str, rows: int) -> str:
        start = f"{counted(rows, 'row')} had"
        examples = ", ".join(self.examples[name, surprise])
        if surprise == "missing":
            value = value_text(predictor.fill[name], predictor.roles.features[name])
            return f"{start} no {name!r}, which was never missing in training; filled with {value}."
        if surprise == "group":
            return f"{start} a new group of {name}, such as {examples}; scored with the pooled model."
        return f"{start} a level of {name!r} unseen in training, such as {examples}."
