"""A model as tables for people, in the terminal, in Markdown or in the report."""

import math
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from linfit.model.effects import OUTLINE_POINTS, interactions_of
from linfit.model.explanation import explanation, place_text, unfilled_notes, usage_notes
from linfit.model.model import Model
from linfit.model.roles import group_text
from linfit.models.base.errors import counted
from linfit.models.base.terms import value_text
from linfit.text import Block, TextTable, figure, percent

Entry = Mapping[str, Any]

_USUAL_DIGITS = 6


def model_blocks(
    model: Model, top: int | None = None, interactions: bool = False, precision: int | None = None
) -> list[Block]:
    """Tables and paragraphs. The last is the footnotes, one to a line: all else that it takes to predict by hand."""
    predictor, features = model.predictor, model.predictor.encoder.features
    if predictor.form == "additive":
        from linfit.reporting.grouped import grouped_blocks

        blocks, notes = grouped_blocks(predictor, top, interactions, precision)
        # A column's own lines give the effect of a missing value, so only the rules leave that in doubt.
        outputs = [output for fit in predictor.fits.values() for output in fit.outputs]
        in_doubt = {name for output in outputs for rule in interactions_of(output) for name in rule.columns}
        names = [name for name in predictor.used if name in in_doubt]
        notes += [*usage_notes(predictor), *unfilled_notes(predictor, names)]
    else:
        explained = explanation(predictor, top, interactions, OUTLINE_POINTS)
        blocks = [*_term_tables(model, explained, precision)]
        notes = [*([left_out_note(explained)] if explained["left_out"] else []), *explained["notes"]]
        names = list(predictor.used)
    notes += fill_notes(model, [name for name in names if features[name].has_missing])
    return [*blocks, "\n".join(notes)]


def fill_notes(model: Model, names: Sequence[str]) -> list[str]:
    fill, kinds = model.predictor.fill, model.roles.features
    values = [f"{name} = {value_text(fill[name], kinds[name])}" for name in names if name in fill]
    return [f"A missing value is filled in: {', '.join(values)}."] if values else []


def left_out_note(explained: Entry) -> str:
    return f"{counted(explained['left_out'], 'term')} left out, so the terms shown do not add up to the prediction."


def entry_place(model: Model, entry: Entry) -> str:
    """Which group an entry of an `explanation` belongs to; empty where there are no groups."""
    by = model.roles.by
    return place_text(tuple(entry["group"][name] for name in by) if entry.get("group") else None, by)


def _term_tables(model: Model, explained: Entry, precision: int | None) -> list[TextTable]:
    """One table for each group and output."""
    if "curves" in explained:
        settings = [[name, "none" if value is None else str(value)] for name, value in explained["settings"].items()]
        curves = [_curve_table(model, curve, precision or _USUAL_DIGITS) for curve in explained["curves"]]
        return [TextTable(f"{model.estimator} of {model.roles.target}", ["Setting", "Value"], settings), *curves]
    digits = precision or _digits_that_add_up(model)
    shifts = {_title(model, entry): entry["shift"] for entry in explained.get("calibration", ())}
    return [
        _term_table(title, list(terms), digits, shifts.get(title))
        for title, terms in groupby(explained["terms"], key=lambda term: _title(model, term))
    ]


def _title(model: Model, entry: Entry) -> str:
    parts = [f"{model.estimator} of {model.roles.target}", entry.get("output"), entry_place(model, entry)]
    return " | ".join(part for part in parts if part)


def _digits_that_add_up(model: Model) -> int:
    """Large terms that cancel, such as a date's trend and the intercept, need more digits than usual."""
    cancelling = 1.0
    for fit in model.predictor.fits.values():
        for output in fit.outputs:
            if spread := sum(term.importance for term in output.terms):
                cancelling = max(cancelling, max(abs(term.mean) for term in output.terms) / spread)
    return min(_USUAL_DIGITS + int(math.log10(cancelling)), 17)


def _term_table(title: str, terms: Sequence[Entry], digits: int, shift: float | None) -> TextTable:
    has_intervals = any("std_error" in term for term in terms)
    multiplies, has_points = "relativity" in terms[0], "points" in terms[0]

    def row(term: Entry) -> list[str]:
        cells = [term["term"], figure(term["coefficient"], digits)]
        if multiplies:
            cells.append(_relativity_text(term, digits))
        if has_points:
            cells.append(figure(term["points"], digits))
        if "std_error" in term:
            cells += [figure(term["std_error"], 3), f"{figure(term['lower'])} to {figure(term['upper'])}"]
        elif has_intervals:
            cells += ["", ""]
        importance = None if term["support"] is None else term["importance"]
        return [*cells, percent(term["support"]), figure(importance, 3)]

    headings = ["Term", "Coefficient", *(["Relativity"] if multiplies else []), *(["Points"] if has_points else [])]
    headings += [*(["Std. error", "95% interval"] if has_intervals else []), "Support", "Importance"]
    caption = "" if shift is None else f"Calibration added {figure(shift, digits)} to the intercept."
    return TextTable(title, headings, [row(term) for term in terms], caption=caption)


def _relativity_text(term: Entry, digits: int) -> str:
    """That of a slope is raised to the column's value, so its digits are counted from the first after 1.000."""
    if term["column"] is not None and 0 < abs(term["coefficient"]) < 1:
        digits = min(digits - math.floor(math.log10(abs(term["coefficient"]))), 17)
    return figure(term["relativity"], digits)


def _curve_table(model: Model, curve: Entry, digits: int) -> TextTable:
    points = zip(curve["x"], curve["y"], strict=True)
    rows = [[figure(x, digits) if isinstance(x, float) else group_text([x]), figure(y, digits)] for x, y in points]
    title = " | ".join(part for part in (f"Along {curve['column']}", entry_place(model, curve)) if part)
    return TextTable(title, [curve["column"], model.roles.target], rows)
