"""A model's explanation as tables for people."""

import math
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from linfit.model.model import Model
from linfit.model.roles import group_text
from linfit.models.base.errors import counted
from linfit.models.base.terms import value_text
from linfit.text import TextTable, figure, percent

Entry = Mapping[str, Any]

_USUAL_DIGITS = 6


def term_tables(model: Model, explained: Entry, precision: int | None = None) -> list[TextTable]:
    """One table for each group and output of an `explanation`."""
    if "curves" in explained:
        settings = [[name, "none" if value is None else str(value)] for name, value in explained["settings"].items()]
        curves = [_curve_table(model, curve, precision or _USUAL_DIGITS) for curve in explained["curves"]]
        return [TextTable(_title(model, {}), ["Setting", "Value"], settings), *curves]
    digits = precision or _digits_that_add_up(model)
    shifts = {_title(model, entry): entry["shift"] for entry in explained.get("calibration", ())}
    return [
        _term_table(title, list(terms), digits, shifts.get(title))
        for title, terms in groupby(explained["terms"], key=lambda term: _title(model, term))
    ]


def footnotes(model: Model, explained: Entry) -> list[str]:
    """All that a reader needs besides the tables to work out a prediction."""
    fill, kinds = model.predictor.fill, model.roles.features
    values = [f"{name} = {value_text(fill[name], kinds[name])}" for name in model.predictor.used if name in fill]
    return [*explained["notes"], *([f"A missing value is filled in: {', '.join(values)}."] if values else [])]


def left_out_note(explained: Entry) -> str:
    return f"{counted(explained['left_out'], 'term')} left out, so the terms shown do not add up to the prediction."


def place_text(model: Model, entry: Entry) -> str:
    """Which group an entry belongs to; empty where there are no groups."""
    if "group" not in entry:
        return ""
    if entry["group"] is None:
        return "pooled"
    return ", ".join(f"{name} = {group_text([entry['group'][name]])}" for name in model.roles.by)


def _title(model: Model, entry: Entry) -> str:
    parts = [f"{model.estimator} of {model.roles.target}", entry.get("output"), place_text(model, entry)]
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

    def row(term: Entry) -> list[str]:
        inferred = ["", ""] * has_intervals
        if "std_error" in term:
            inferred = [figure(term["std_error"], 3), f"{figure(term['lower'])} to {figure(term['upper'])}"]
        measured = [percent(term["support"]), figure(term["importance"], 3)]
        return [term["term"], figure(term["coefficient"], digits), *inferred, *measured]

    headings = ["Term", "Coefficient", *["Std. error", "95% interval"] * has_intervals, "Support", "Importance"]
    caption = "" if shift is None else f"Calibration added {figure(shift, digits)} to the intercept."
    return TextTable(title, headings, [row(term) for term in terms], caption=caption)


def _curve_table(model: Model, curve: Entry, digits: int) -> TextTable:
    points = zip(curve["x"], curve["y"], strict=True)
    rows = [[figure(x, digits) if isinstance(x, float) else group_text([x]), figure(y, digits)] for x, y in points]
    title = " | ".join(part for part in (f"Along {curve['column']}", place_text(model, curve)) if part)
    return TextTable(title, [curve["column"], model.roles.target], rows)
