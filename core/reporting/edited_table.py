"""Reading back the CSV of `explain`, after a spreadsheet: each line as a term of one of the model's outputs."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from linfit.io.formats import ReadOptions, match_level, match_name
from linfit.io.levels import number_of
from linfit.io.records import SkippedRows
from linfit.io.table import open_table
from linfit.model.explanation import place_text
from linfit.model.predictor import Predictor
from linfit.model.privacy import level_hash
from linfit.model.roles import GroupKey
from linfit.models.base.dates import date_value
from linfit.models.base.errors import DataError, Note, listed, suggest
from linfit.models.base.terms import INTERCEPT, Condition, Op, Term, term_text
from linfit.text import printable

# A fit's key in `Predictor.fits`, and the position of one of its outputs.
Place = tuple[GroupKey | None, int]

_MAX_CONDITIONS = 30
_OPERATORS: dict[str, Op] = {"<=": "<=", "≤": "<=", ">": ">", "==": "==", "=": "==", "!=": "!=", "≠": "!="}
_EXAMPLES = "Write it as `age > 30`, `30 < age <= 40`, `job == clerk` or `age is missing`, with AND between conditions."
# A comma before three digits may stand between thousands.
_NUMBER = re.compile(r"[-+]?(\d+([.]\d*|,(?!\d{3}$)\d+)?|[.]\d+)([eE][-+]?\d+)?", re.ASCII)


@dataclass(frozen=True)
class Line:
    where: str
    place: Place
    term: Term  # with the coefficient that the line gives it
    original: int | None  # the position of the model's own term, unless the line was added


@dataclass(frozen=True)
class Figure:
    """A column of the CSV that states the coefficient in its own way."""

    of: Callable[[Term], float]
    coefficient: Callable[[Term, float], float]


def figures_of(predictor: Predictor) -> dict[str, Figure]:
    figures = {"coefficient": Figure(lambda term: term.coefficient, lambda _, value: value)}
    if predictor.points:
        figures["points"] = Figure(predictor.points.of, predictor.points.coefficient)
    if predictor.pooled.link == "log":
        figures["relativity"] = Figure(
            lambda term: math.exp(min(term.coefficient, 700)),
            lambda _, value: math.log(value) if value > 0 else math.nan,
        )
    return figures


def read_lines(predictor: Predictor, path: str, read: ReadOptions) -> tuple[list[Line], list[Note]]:
    fits, outputs = predictor.fits, predictor.pooled.outputs
    texts = ["term", *(["output"] if len(outputs) > 1 else []), *(["group"] if predictor.roles.by else [])]
    table = open_table(path, read, [*texts, "coefficient"])
    figures = {name: figure for name, figure in figures_of(predictor).items() if match_name(name, table.names)}
    batch = table.read(table.learn(dict.fromkeys(figures, "number")).formats, keep=texts)
    output_named = _finder({out.name: index for index, out in enumerate(outputs)}.items())
    group_named = _finder((place_text(key, predictor.roles.by), key) for key in fits)
    terms_at = cache(lambda place: _finder(_worded(fits[place[0]].outputs[place[1]].terms, predictor)))
    lines: dict[tuple[Place, Any], Line] = {}
    for row, typed in enumerate(batch.kept.rename_columns(texts).to_pylist()):
        cells = {name: str(cell or "") for name, cell in typed.items()}
        given = {name: float(batch.frame[name].values[row]) for name in figures}
        given = {name: value for name, value in given.items() if not math.isnan(value)}
        if not given and not cells["term"].strip():
            continue
        try:
            place = (
                _only(group_named, cells, "group") if "group" in cells else None,
                _only(output_named, cells, "output") if "output" in cells else 0,
            )
            terms = fits[place[0]].outputs[place[1]].terms
            # Awkward names can give several terms one text, and then the nearest coefficient tells them apart.
            alike = sorted(terms_at(place)(cells["term"]), key=lambda at: _distance(terms[at], given, figures))
            free = [at for at in alike if (place, _shape(terms[at])) not in lines] or alike
            term = terms[free[0]] if free else _Parser(predictor).term(cells["term"])
            original = free[0] if free else next((k for k, t in enumerate(terms) if _shape(t) == _shape(term)), None)
            if (earlier := lines.get((place, _shape(term)))) is not None:
                raise DataError(f"{cells['term']!r} is also the term of {earlier.where}. Keep one of the two lines.")
            term = term if original is None else terms[original]
            coefficient = _coefficient(term, original is None, given, figures)
        except DataError as error:
            raise DataError(f"{batch.where(row)}: {error}") from None
        lines[place, _shape(term)] = Line(batch.where(row), place, replace(term, coefficient=coefficient), original)
    kept = [line for line in lines.values() if line.original is not None or line.term.coefficient]
    return kept, [note for note in batch.notes if note.warning and not isinstance(note, SkippedRows)]


def _shape(term: Term) -> tuple[str | None, frozenset[Condition]]:
    return term.column, frozenset(term.conditions)


def _worded(terms: Sequence[Term], predictor: Predictor) -> Iterator[tuple[str, int]]:
    return ((term_text(term, predictor.roles.features), at) for at, term in enumerate(terms))


def _finder(named: Iterable[tuple[str, Any]]) -> Callable[[str], list[Any]]:
    """Finds values by their text in the CSV. A spreadsheet may trim it, drop its guard, or make TRUE of true."""
    exact, loose = defaultdict(list), defaultdict(list)

    def loosened(text: str) -> str:
        return " ".join(text.strip().removeprefix("'").casefold().split())

    for text, value in named:
        exact[printable(text)].append(value)
        loose[loosened(printable(text))].append(value)
    return lambda cell: exact.get(cell) or exact.get(cell.removeprefix("'")) or loose.get(loosened(cell), [])


def _only(find: Callable[[str], list[Any]], cells: Mapping[str, str], column: str) -> Any:
    if len(found := find(cells[column])) != 1:
        raise DataError(f"{cells[column]!r} names no one {column} of the model. Copy that of another line.")
    return found[0]


def _distance(term: Term, given: Mapping[str, float], figures: Mapping[str, Figure]) -> float:
    return sum(abs(figures[name].of(term) - value) for name, value in given.items())


def _coefficient(term: Term, is_new: bool, given: Mapping[str, float], figures: Mapping[str, Figure]) -> float:
    """What the figures that were changed make it. If none was, the model's own, to the last digit."""
    if not given:
        raise DataError(f"the line has no {' or '.join(figures)}. Give it one, or delete the line to strike it out.")
    changed = {
        name: value for name, value in given.items() if is_new or not _is_as_saved(value, figures[name].of(term))
    }
    if not changed:
        return term.coefficient
    (name, value), *others = changed.items()
    if math.isnan(coefficient := figures[name].coefficient(term, value)):
        raise DataError(f"the {name} is {value:g}, but must be above 0.")
    for other, stated in others:
        # Both may have been rounded.
        if not math.isclose(implied := figures[other].of(replace(term, coefficient=coefficient)), stated, rel_tol=0.01):
            raise DataError(f"the {name} makes the {other} {implied:.6g}, not {stated:g}. Change only one of the two.")
    return coefficient


def _is_as_saved(value: float, exact: float) -> bool:
    """A spreadsheet saves what a cell shows: in the General format nine decimals, or six digits of a tiny number."""
    shown = float(f"{exact:.5e}") if abs(exact) < 1e-4 else round(exact, 9)
    return value == shown or math.isclose(value, exact, rel_tol=5e-9)


class _Parser:
    """From a term in `explain`'s words to the term. Names and levels may hold any text, so the model's are sought."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self._kinds = predictor, predictor.roles.features
        self._problem = ""

    def term(self, typed: str) -> Term:
        text = typed.strip()
        if text.casefold() in (INTERCEPT, INTERCEPT.strip("()")):
            return Term(0.0)
        for name, rest in self._named(text):
            factor = re.fullmatch(r"(?is)(\(days since 1970-01-01\))?\s*(?:,\s*where\s(.+))?", rest)
            if factor and self._kinds[name] == "categorical":
                self._problem = f"{name!r} is categorical, so it needs a level, as in `{name} == LEVEL`."
            elif factor and (conditions := self._conditions(factor[2]) if factor[2] else ()) is not None:
                may_be_missing = name not in self._predictor.fill and all(test.column != name for test in conditions)
                return Term(0.0, ((Condition(name, "is not missing"),) if may_be_missing else ()) + conditions, name)
        if (conditions := self._conditions(text)) is None:
            raise DataError(f"{typed!r} cannot be understood. {self._problem or _EXAMPLES}")
        return Term(0.0, conditions)

    def _conditions(self, text: str) -> tuple[Condition, ...] | None:
        """An AND may belong to a name or a level, so each way of cutting there is tried, shortest first."""
        pieces = re.split(r"(?i)(\s+AND\s+)", text, maxsplit=_MAX_CONDITIONS)

        @cache
        def from_piece(start: int) -> tuple[Condition, ...] | None:
            for stop in range(start + 1, len(pieces) + 1, 2):
                if first := self._phrase("".join(pieces[start:stop]).strip()):
                    rest = from_piece(stop + 1) if stop < len(pieces) else ()
                    if rest is not None:
                        return first + rest
            return None

        return from_piece(0)

    def _named(self, text: str) -> Iterator[tuple[str, str]]:
        """Each feature whose name starts the text, longest first, with the rest of the text."""
        for name in sorted(self._kinds, key=len, reverse=True):
            if (shown := printable(name)).casefold() == text[: len(shown)].casefold():
                yield name, text[len(shown) :].strip()

    def _phrase(self, text: str) -> tuple[Condition, ...]:
        between = re.fullmatch(r"(?s)([^<]+)<(?!=)\s*(.+)", text)
        for name, rest in self._named(between[2]) if between else ():
            if between and (lower := self._comparison(name, ">", between[1])) and (upper := self._test(name, rest)):
                return lower + upper
        for name, rest in self._named(text):
            if tests := self._test(name, rest):
                return tests
        if not self._problem and not between and (named := re.match(r"(.+?)\s*([<>=!]|\sis\s)", text)):
            self._problem = f"{named[1]!r} is not a feature of the model. {suggest(named[1], self._kinds)}"
        return ()

    def _test(self, name: str, text: str) -> tuple[Condition, ...]:
        if missing := re.fullmatch(r"(?i)is\s+(not\s+)?missing", text):
            return (Condition(name, "is not missing" if missing[1] else "is missing"),)
        if excluded := re.fullmatch(r"(?is)not\s+in\s*\((.+)\)", text):
            tests = [self._comparison(name, "!=", level) for level in excluded[1].split(",")]
            return sum(tests, ()) if all(tests) else ()
        compared = re.fullmatch(r"(?s)([<>=!]=?|[≤≥≠])(.+)", text)
        return self._comparison(name, compared[1], compared[2]) if compared else ()

    def _comparison(self, name: str, sign: str, typed: str) -> tuple[Condition, ...]:
        kind, op, text = self._kinds[name], _OPERATORS.get(sign), typed.strip()
        allowed = ("==", "!=") if kind == "categorical" else ("<=", ">")
        if op not in allowed:
            self._problem = f"A condition on {name!r} takes {' or '.join(allowed)}."
            return ()
        value = self._level(name, text) if kind == "categorical" else _days(text) if kind == "date" else _number(text)
        if value is None and kind != "categorical":
            self._problem = f"{text!r} is no {kind} such as {'2024-01-31' if kind == 'date' else '1234.5'}."
        return () if value is None or op is None else (Condition(name, op, value),)

    def _level(self, name: str, text: str) -> str | None:
        """A misspelt level would match no row, and so be ignored. Those of a column in no term are checked later."""
        feature, format = self._predictor.encoder.features[name], self._predictor.formats.get(name)
        shown = {printable(level).casefold(): level for level in feature.levels}
        known = match_level(text, format) if format else shown.get(text.casefold())
        if known is not None:
            return known
        if format and level_hash(level := format.vocabulary.spell(text), format) in feature.hidden:
            return level
        if name not in self._predictor.used and not feature.levels and not re.search(r"(?i)\sAND\s", text):
            return text
        self._problem = (
            self._problem
            or f"Training saw no level {text!r} of {name!r}. Those in the table: {listed(feature.levels)}."
        )
        return None


def _number(text: str) -> float | None:
    return value if _NUMBER.fullmatch(text) and math.isfinite(value := number_of(text)) else None


def _days(text: str) -> float | None:
    """With no offset, since the table's dates are on their column's own clock."""
    return date_value(text) if re.fullmatch(r"\d{4}-\d\d-\d\d([ T][\d:.]+)?", text, re.ASCII) else None
