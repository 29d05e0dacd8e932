"""An additive model as one table, grouped by column and measured against the average row.

The table is worked out from the terms alone, so it is right for any terms: trained, rounded or edited.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby

import numpy as np

from linfit.model.effects import (
    additive_terms,
    as_shown,
    effect_at,
    importance_of,
    interactions_of,
    natural_order,
    starting_value,
)
from linfit.model.explanation import place_text
from linfit.model.predictor import Predictor
from linfit.model.roles import GroupKey
from linfit.models.base.arrays import FloatArray
from linfit.models.base.dates import date_text
from linfit.models.base.distribution import Distribution
from linfit.models.base.encoder import Feature
from linfit.models.base.frame import Kind
from linfit.models.base.links import find_link
from linfit.models.base.terms import Fill, Fit, Output, Term, cut_values, number_text, term_text
from linfit.text import MISSING_TEXT, OTHERS_TEXT, WORDS, Block, Digits, TextTable, figure, percent

_OUTPUTS_SIDE_BY_SIDE = 6
_RULES_HEADING = "And where these hold:"
_NEW_LEVELS = " *"


@dataclass(frozen=True)
class _Line:
    label: str
    values: FloatArray  # one for each output
    share: float | None = None
    counted: str = ""  # which rows the share is of, where the label would mislead
    is_rate: bool = False  # it is multiplied by a column, so it needs more digits than the rest


@dataclass(frozen=True)
class _Section:
    """The lines of one column, or the one line of a rule."""

    column: str | None
    lines: Sequence[_Line]
    importance: float
    is_curve: bool = False


def grouped_blocks(
    predictor: Predictor, top: int | None = None, interactions: bool = False, precision: int | None = None
) -> tuple[list[Block], list[str]]:
    """The headlines and tables, and the footnotes on how to read them.

    `top` keeps that many columns and rules of each table, and `interactions` keeps the rules alone.
    """
    blocks: list[Block] = []
    shown: list[_Section] = []
    hidden = 0
    for key, fit in as_shown(predictor).fits.items():
        for start in range(0, len(fit.outputs), _OUTPUTS_SIDE_BY_SIDE):
            outputs = fit.outputs[start : start + _OUTPUTS_SIDE_BY_SIDE]
            sections = [*_columns(predictor, fit, outputs), *_rules(predictor, outputs)]
            sections.sort(key=lambda section: -section.importance)
            kept = [section for section in sections if section.column is None or not interactions][:top]
            sizes = [np.abs([line.values for line in s.lines]).max() for s in sections if not s.lines[0].is_rate]
            digits = Digits(0) if predictor.has_whole_points else Digits.fitting(sizes, precision, fit.link == "log")
            kept = [_without_idle_default(section, digits) for section in kept]
            blocks += _tables(predictor, key, outputs, kept, digits, is_constant=not sections)
            shown += kept
            hidden += len(sections) - len(kept)
    return blocks, list(_footnotes(predictor, shown, hidden))


def _without_idle_default(section: _Section, digits: Digits) -> _Section:
    """Where a new level adds nothing, one footnote says so in place of a line in every column."""

    def is_idle(line: _Line) -> bool:
        is_default = line.label == OTHERS_TEXT + _NEW_LEVELS and not line.share
        return is_default and {*map(digits.effect, line.values.tolist())} == {digits.effect(0.0)}

    return replace(section, lines=[line for line in section.lines if not is_idle(line)] or section.lines)


def _tables(
    predictor: Predictor,
    key: GroupKey | None,
    outputs: Sequence[Output],
    sections: Sequence[_Section],
    digits: Digits,
    is_constant: bool,
) -> Iterator[Block]:
    def table(parts: Sequence[tuple[str, Sequence[_Line]]], first: Sequence[str] = (), caption: str = "") -> TextTable:
        rows, starts = [list(first)] if first else [], []
        for subheading, lines in parts:
            starts.append(len(rows))
            rows.append([subheading])
            for line in lines:
                effects = [digits.effect(value, line.is_rate) for value in line.values.tolist()]
                share = [] if line.share is None else [percent(line.share, decimals=0), *filter(None, [line.counted])]
                rows.append([line.label, *effects, *share])
        width = max(map(len, rows))
        cells = [[*row, *[""] * (width - len(row))] for row in rows]
        return TextTable("", ["", *names, "Rows", ""][:width], cells, caption=caption, subheadings=frozenset(starts))

    bases = [starting_value(output) for output in outputs]
    is_single = len(predictor.pooled.outputs) == 1
    names = (
        ["Points" if predictor.points else "Factor" if digits.multiplies else "Effect"]
        if is_single
        else [output.name for output in outputs]
    )
    place = place_text(key, predictor.roles.by)
    yield (f"{place}: " if place else "") + _headline(predictor, digits, bases[0] if is_single else None, is_constant)
    columns = [(section.column, section.lines) for section in sections if section.column is not None]
    if columns or not is_single:
        yield table(columns, [] if is_single else ["Average row", *map(digits.total, bases)])
    if rules := [section.lines[0] for section in sections if section.column is None]:
        mean = sum(rule.mean for rule in interactions_of(outputs[0]))
        is_felt = is_single and abs(mean) > max(section.importance for section in sections) / 10
        caption = f"Over all training rows, the rules average {digits.effect(mean)}." if is_felt else ""
        yield table([(_RULES_HEADING, rules)], caption=caption)


def _headline(predictor: Predictor, digits: Digits, base: float | None, is_constant: bool) -> str:
    roles, link = predictor.roles, predictor.pooled.link
    if predictor.points and base is not None:
        if predictor.is_card and predictor.edited and not is_constant:
            return f"The score starts at {digits.total(base)}, plus:"
        return f"The score is {digits.total(base)} for {'every row.' if is_constant else 'the average row, plus:'}"
    subject = find_link(link).scale.format(target=roles.target, positive="".join(roles.classes[1:2]))
    if roles.classes:
        subject = subject[0].upper() + subject[1:]
    elif digits.multiplies:
        subject = roles.target + roles.per_exposure
    if base is None:
        return f"{subject}: start from the average row, and add:"
    if len(predictor.quantiles) == 1:
        subject = f"The {figure(predictor.quantiles[0], 12)} quantile of {subject}"
    value = f"{'are' if roles.classes else 'is'} {digits.total(base)}"
    if link == "logistic":
        value += f" ({percent(0.5 + math.tanh(base / 2) / 2)})"
    if is_constant:
        return f"{subject} {value} for every row."
    return f"{subject} {value} for the average row, {'times' if digits.multiplies else 'plus'}:"


def _footnotes(predictor: Predictor, shown: Sequence[_Section], hidden: int) -> Iterator[str]:
    roles, link = predictor.roles, predictor.pooled.link
    if hidden:
        yield f"Not shown: {hidden:,} of the columns and rules. The rest do not add up alone."
    if link == "logistic" and not predictor.points:
        yield "The chance is 1 / (1 + exp(-sum)): 0 is evens, and each +0.7 doubles the odds."
    elif link not in ("identity", "log", "logistic"):
        yield f"Each sum is {find_link(link).meaning.format(target=roles.target)}"
    weight = " times ".join(name for name in (roles.weight, roles.exposure) if name)
    has_curves = any(section.is_curve for section in shown)
    ways = ["counts from the line above"] if has_curves else []
    if weight and shown:
        ways.append(f"is weighted by {weight}")
    rows = f"Rows {', and '.join(ways)}." if ways else ""
    if has_curves and link == "log":
        yield "Between listed values, a factor changes by a steady percentage."
    elif has_curves:
        rows = f"Straight lines join the listed values; {rows}"
    if rows:
        yield rows
    lists = [section for section in shown if section.column and roles.features[section.column] == "categorical"]
    is_marked = [any(line.label.endswith(_NEW_LEVELS) for line in section.lines) for section in lists]
    if any(is_marked):
        ending = "." if all(is_marked) else ", or else has no effect."
        yield f"A level that is not listed takes the line with a *{ending}"
    elif lists:
        yield "A level that is not listed has no effect."
    if unused := [name for name in roles.features if name not in predictor.used]:
        yield f"Not used, as {'it adds' if len(unused) == 1 else 'they add'} nothing: {', '.join(unused)}."


def _columns(predictor: Predictor, fit: Fit, outputs: Sequence[Output]) -> Iterator[_Section]:
    by_output, fill = [additive_terms(output) for output in outputs], predictor.fill
    for name, feature in predictor.encoder.features.items():
        terms = [found.get(name, []) for found in by_output]
        if not any(terms):
            continue
        column = _Column(feature, terms, fill, fit.distributions.get(name))
        is_curve = feature.kind != "categorical" and bool(column.slopes().any())
        lines = list(
            column.knots() if is_curve else column.levels() if feature.kind == "categorical" else column.bands()
        )
        if feature.has_missing:
            share = column.distribution.missing if column.distribution else None
            lines.append(_Line(MISSING_TEXT, column.at(np.empty(0))[-1], share))
        importance = sum(importance_of(own, feature, fill, column.distribution) for own in terms)
        yield _Section(name, lines, importance, is_curve)


def _rules(predictor: Predictor, outputs: Sequence[Output]) -> Iterator[_Section]:
    """A rule that several outputs have gets one line."""
    alike: dict[object, list[tuple[int, Term]]] = {}
    for index, output in enumerate(outputs):
        for term in interactions_of(output):
            alike.setdefault((frozenset(term.conditions), term.column), []).append((index, term))
    for found in alike.values():
        indices, terms = zip(*found, strict=True)
        values = np.bincount(indices, [term.coefficient for term in terms], minlength=len(outputs)).astype(float)
        is_rate = terms[0].column is not None
        label = ("for each 1 of " if is_rate else "") + term_text(terms[0], predictor.roles.features)
        line = _Line(label, values, terms[0].support, is_rate=is_rate)
        yield _Section(None, [line], sum(term.importance for term in terms))


@dataclass(frozen=True)
class _Column:
    """One column's terms in each output, and the ways to list their sum."""

    feature: Feature
    terms: Sequence[Sequence[Term]]
    fill: Fill
    distribution: Distribution | None

    def at(self, x: FloatArray | Sequence[str]) -> FloatArray:
        """Points × outputs, with the two more points that `effect_at` adds."""
        return np.column_stack([effect_at(own, self.feature, self.fill, x) for own in self.terms])

    def levels(self) -> Iterator[_Line]:
        """Levels with equal effects share a line. The line for new levels is marked."""
        feature, distribution = self.feature, self.distribution or Distribution()
        named = (str(t.value) for own in self.terms for term in own for t in term.conditions if t.value is not None)
        levels = list(dict.fromkeys([*feature.levels, *named]))
        ordered = natural_order(levels)
        levels = ordered or levels
        *values, unnamed, _ = map(tuple, self.at(levels).tolist())
        alike: dict[tuple[float, ...], list[str]] = {}
        for level, value in zip(levels, values, strict=True):
            alike.setdefault(value, []).append(level)
        has_others = bool(feature.hidden) or feature.pooled or unnamed not in alike
        alike.setdefault(unnamed, [])
        for value in alike if ordered else sorted(alike, key=sum):
            label = ", ".join(map(_level_text, alike[value]))
            share = sum(distribution.levels.get(level, 0.0) for level in alike[value])
            if value == unnamed:
                label = ", ".join(filter(None, [label, OTHERS_TEXT * has_others])) + _NEW_LEVELS
                share += distribution.other
            yield _Line(label, np.array(value), share if self.distribution else None)

    def bands(self) -> Iterator[_Line]:
        cuts = self._cuts()
        edges, texts = [-math.inf, *cuts, math.inf], ["", *_value_texts(cuts, self.feature.kind), ""]
        values = self.at(np.array([*cuts, np.nextafter(cuts[-1], math.inf) if cuts else 0.0]))[:-2]
        words = WORDS[self.feature.kind]
        for _, run in groupby(range(len(values)), key=lambda band: values[band].tolist()):
            bands = list(run)
            label = words.band(texts[bands[0]], texts[bands[-1] + 1])
            yield _Line(label, values[bands[0]], self._share(edges[bands[0]], edges[bands[-1] + 1]))

    def knots(self) -> Iterator[_Line]:
        """Where an end does not level off, it is listed at the end of the training range, with its slope."""
        cuts, (before, *_, after) = self._cuts(), self.slopes()[[0, -1]]
        low, high = self.feature.range or cuts[:1] + cuts[-1:] or (0.0, 1.0)
        knots = sorted({*cuts, *[min([low, *cuts])] * int(before.any()), *[max([high, *cuts])] * int(after.any())})
        values, beyond = self.at(np.array(knots))[:-2], self.at(np.nextafter(knots, math.inf))[:-2]
        words, span = WORDS[self.feature.kind], knots[-1] - knots[0] or 1.0
        step = 365.0 if self.feature.kind == "date" and span > 120 else 10.0 ** round(math.log10(span))
        each = f"each {_value_texts([step], 'number')[0]}{words.unit}"
        # Terms that cancel, as a date's slope and its constant do, leave the rounding error of the largest.
        size = max(abs(t.coefficient) * (max(map(abs, knots)) if t.column else 1) for own in self.terms for t in own)
        if before.any():
            yield _Line(f"{each} {words.less}", -before * step)
        edges = [
            -math.inf,
            *(knot if knot in cuts else math.copysign(math.inf, k - 0.5) for k, knot in enumerate(knots)),
        ]
        texts = _value_texts(knots, self.feature.kind)
        for k, text in enumerate(texts):
            jumps = bool(np.abs(beyond[k] - values[k]).max() > max(1e-12 * size, 1e-5 * np.ptp(values)))
            ends_flat = k == len(knots) - 1 and not after.any()
            label = f"{text} or {words.less}" if k == 0 and not before.any() else text
            if ends_flat and not jumps:
                is_plain = not k or (self.distribution and self.distribution.whole and knots[k] - knots[k - 1] == 1)
                counted = "" if is_plain else f"are {words.over} {texts[k - 1]}"
                yield _Line(f"{label} or {words.more}", values[k], self._share(edges[k], math.inf), counted)
                continue
            yield _Line(label, values[k], self._share(edges[k], edges[k + 1]))
            if ends_flat:
                yield _Line(f"{words.over} {text}", beyond[k], self._share(edges[k + 1], math.inf))
            elif jumps:
                yield _Line(f"just {words.over} {text}", beyond[k])
        if after.any():
            yield _Line(f"{each} {words.more}", after * step)

    def slopes(self) -> FloatArray:
        """Pieces × outputs, from below the first cut to above the last."""
        sloped = [[Term(term.coefficient, term.conditions) for term in own if term.column] for own in self.terms]
        slopes = replace(self, terms=sloped).at(np.array([*self._cuts(), math.inf]))[:-2]
        largest = max((abs(term.coefficient) for own in sloped for term in own), default=0.0)
        return np.where(np.abs(slopes) > 1e-12 * largest, slopes, 0.0)

    def _cuts(self) -> list[float]:
        return cut_values(term for own in self.terms for term in own)

    def _share(self, low: float, high: float) -> float | None:
        """None for a cut point that training did not measure, as one that was edited."""
        if self.distribution is None or not self.distribution.pieces.shares or low == high:
            return None
        pieces = self.distribution.pieces
        reach = dict(zip([-math.inf, *pieces.cuts, math.inf], accumulate(pieces.shares, initial=0.0), strict=True))
        return reach[high] - reach[low] if low in reach and high in reach else None


def _value_texts(values: Sequence[float], kind: Kind) -> list[str]:
    """Exact. Thousands are marked only in a column that reaches 10,000, which years do not."""
    if kind == "date":
        return list(map(date_text, values))
    if max(map(abs, values), default=0) < 10_000:
        return list(map(number_text, values))
    return [f"{float(value):,}".removesuffix(".0") for value in values]


def _level_text(level: str) -> str:
    """In quotes where it could be taken for a list, or for the table's own words."""
    is_plain = "," not in level and '"' not in level and level not in (MISSING_TEXT, OTHERS_TEXT) and level[-1:] != "*"
    return level if is_plain else '"' + level.replace('"', '""') + '"'
