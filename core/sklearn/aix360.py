"""The rule models with AIX360's interface: FeatureBinarizer, `Xstd`, `explain` and `visualize`.

The models take raw data, or the binarizer's 0/1 columns, which are read back into one column for each feature. A number
comes back as the cut point just above it, which passes and fails the same conditions. So the rule search works as it
does on raw data, and its rules are in the original features' terms.
"""

import os
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted

from linfit.io.formats import ColumnFormat, ReadOptions, Want
from linfit.io.learning import Loaded
from linfit.io.table import open_table
from linfit.io.typed import in_memory, is_data_frame
from linfit.model.effects import additive_terms, effect_of
from linfit.model.explanation import shown_terms
from linfit.model.roles import column_names
from linfit.models.base.arrays import BoolArray, FloatArray
from linfit.models.base.cuts import cut_points
from linfit.models.base.encoder import Feature, learn_features
from linfit.models.base.errors import ConfigError, DataError, listed, suggest
from linfit.models.base.estimator import Problem
from linfit.models.base.frame import MISSING, SECONDS_PER_DAY, Column, Frame, Kind, date_text, refuse_extremes
from linfit.models.base.options import Option, build, fields_of, level_of, read
from linfit.models.base.scores import Evaluator
from linfit.models.base.terms import Condition, Fill, Fit, Op, Output, Term, term_text, value_text
from linfit.models.rules.estimators import LINEAR_RULES, LOGISTIC_RULES
from linfit.sklearn.base import Classifier, DeclaredEstimator
from linfit.sklearn.inputs import Inputs, place_in_X
from linfit.sklearn.sklego import LegoRegressor

_OPPOSITES: dict[Op, Op] = {"<=": ">", "==": "!=", "is missing": "is not missing"}
LEVELS = ("feature", "operation", "value")
# The level of rows that have none of those listed.
OTHER = "(other)"
# Follows the name of a column of Xstd, to keep it apart from the feature that it was made from.
STANDARDISED = " (standardised)"

Heading = tuple[Any, Any, Any]
_POSITIVE = {"<=": "<=", ">": "<=", "==": "==", "!=": "==", "is missing": "is missing", "is not missing": "is missing"}


@dataclass(frozen=True, kw_only=True)
class _Options:
    colCateg: Annotated[tuple[int | str, ...] | None, Option("Numeric columns to treat as categorical.")]
    numThresh: Annotated[int, fields_of(LINEAR_RULES.options)["numThresh"].option]
    negations: Annotated[bool, Option("Add the opposite of each condition.")]
    returnOrd: Annotated[bool, Option("Also return the standardised numeric columns.")]
    threshStr: Annotated[bool, Option("Write cut points as text in the column headings.")]


class FeatureBinarizer(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turns a table into 0/1 columns headed (feature, operation, value), at the rule models' own cut points.

    Text, the columns in `colCateg` and numeric columns with just two values are categorical. `negations` adds the
    opposite of each condition. With `returnOrd`, `transform` returns a pair, whose second frame holds the other
    numeric columns standardised, with 0 for a missing value. `threshStr` writes cut points as text.
    """

    def __init__(
        self,
        colCateg: Any = (),
        numThresh: int = 9,
        negations: bool = False,
        returnOrd: bool = False,
        *,
        threshStr: bool = False,
    ) -> None:
        self.colCateg = colCateg
        self.numThresh = numThresh
        self.negations = negations
        self.returnOrd = returnOrd
        self.threshStr = threshStr

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        options = build(_Options, self.get_params())
        inputs = Inputs.at_fit(self, X, has_levels=bool(options.colCateg))
        wants: dict[str, Want] = dict.fromkeys(inputs.names, "feature")
        wants |= dict.fromkeys(column_names("colCateg", options.colCateg or (), inputs.names), "as_typed")
        loaded = inputs.learn(wants)
        refuse_extremes(loaded.frame.columns, loaded.where)
        frame, self._formats = loaded.frame, loaded.formats
        if flags := [name for name, c in frame.columns.items() if c.kind == "number" and _has_two_values(c.values)]:
            loaded = inputs.learn(dict.fromkeys(flags, "categorical"))
            frame, self._formats = (
                Frame({**frame.columns, **loaded.frame.columns}, frame.rows),
                self._formats | loaded.formats,
            )
        self.kinds_ = {name: column.kind for name, column in frame.columns.items()}
        encoder = LINEAR_RULES.encoder(frame, self.kinds_)
        self.fill_, features = encoder.fill, encoder.features.values()
        self.conditions_ = [test for feature in features for test in _conditions(feature, frame, options)]
        numbers = {name: column.values for name, column in frame.columns.items() if column.kind != "categorical"}
        spreads = {name: float(np.nanstd(values)) for name, values in numbers.items() if not np.isnan(values).all()}
        self.scales_ = {name: spread for name, spread in spreads.items() if spread > 0}
        self.means_ = {name: float(np.nanmean(numbers[name])) for name in self.scales_}
        return self

    def transform(self, X: Any) -> Any:
        check_is_fitted(self, "conditions_")
        frame = Inputs.at_predict(self, X).read(self._formats)
        evaluator, index = Evaluator(frame, self.fill_), X.index if isinstance(X, pd.DataFrame) else None
        cells = np.empty((len(self.conditions_), frame.rows), dtype=int)
        for row, condition in zip(cells, self.conditions_, strict=True):
            row[:] = evaluator.holds([condition])
        headings = [_heading_of(test, self.kinds_[test.column], self.threshStr) for test in self.conditions_]
        binary = pd.DataFrame(cells.T, index, pd.MultiIndex.from_tuples(headings, names=LEVELS), copy=False)
        if not self.returnOrd:
            return binary
        standard = {name: (evaluator.numbers(name) - mean) / self.scales_[name] for name, mean in self.means_.items()}
        return binary, pd.DataFrame(standard, index=binary.index).fillna(0.0)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        X = in_memory(X) if is_data_frame(X) else X  # a stream can be read only once
        return self.fit(X).transform(X)

    def set_output(self, *, transform: str | None = None) -> Self:
        """The output is always in pandas, whose headings can have three levels."""
        if transform not in (None, "default", "pandas"):
            raise ConfigError(f"FeatureBinarizer's headings have three levels, so its output cannot be {transform!r}.")
        return self


def _has_two_values(values: np.ndarray) -> bool:
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    return bool(low < high and not ((values > low) & (values < high)).any())


def _conditions(feature: Feature, frame: Frame, options: _Options) -> list[Condition]:
    name = feature.name
    if feature.kind != "categorical":
        cuts = cut_points(frame[name].values, options.numThresh, kind=feature.kind)
        tests = [Condition(name, "<=", cut) for cut in cuts]
    else:
        tests = [Condition(name, "==", level) for level in sorted(feature.levels)]
    opposites = [Condition(name, _OPPOSITES[test.op], test.value) for test in tests]
    if len(feature.levels) == 2:
        tests, opposites = tests[1:], tests[:1]
    if feature.has_missing:
        tests, opposites = [*tests, Condition(name, "is missing")], [*opposites, Condition(name, "is not missing")]
    return tests + opposites if options.negations else tests


def _heading_of(condition: Condition, kind: Kind, as_text: bool) -> Heading:
    value: Any = condition.value
    if as_text or not isinstance(value, float):
        value = value_text(value, kind)
    elif kind == "date":
        value = pd.Timestamp(date_text(value))
    return condition.column, condition.op, value


def _is_binarized(X: Any) -> bool:
    return isinstance(X, pd.DataFrame) and X.columns.nlevels == len(LEVELS)


@dataclass(frozen=True)
class _Feature:
    """The positions of one feature's 0/1 columns. Each comes with whether 1 means that its test fails."""

    kind: Kind
    tests: dict[Any, tuple[int, bool]]  # `<=` each cut point in rising order, or `==` each level
    missing: tuple[int, bool] | None

    def column(self, cells: BoolArray) -> Column:
        def holds(position: int, opposite: bool) -> BoolArray:
            return cells[position] ^ opposite

        # The first test that holds, or else one past the last.
        places = np.full(cells.shape[1], len(self.tests), dtype=np.int32)
        for place, test in reversed(list(enumerate(self.tests.values()))):
            places[holds(*test)] = place
        if self.missing is not None:
            places[holds(*self.missing)] = MISSING
        if self.kind == "categorical":
            return Column("categorical", places, (*self.tests, OTHER))
        top = max(self.tests)
        return Column(self.kind, np.array([*self.tests, top + max(1.0, abs(top) * 1e-9), np.nan])[places])

    def restated(self, condition: Condition) -> Condition:
        """The same condition, as a heading has it."""
        values = list(self.tests)
        if condition.op in ("<=", ">"):
            return condition._replace(value=values[bisect_right(values, float(condition.value or 0)) - 1])
        if condition.value == OTHER and len(values) == 1:
            return Condition(condition.column, "!=" if condition.op == "==" else "==", values[0])
        return condition


@dataclass(frozen=True)
class Binarized:
    """The columns that `fit` was given."""

    headings: pd.MultiIndex
    features: dict[str, _Feature]
    standardised: tuple[Any, ...]  # the columns of Xstd

    @classmethod
    def learn(cls, X: pd.DataFrame, Xstd: Any) -> "Binarized":
        if not X.columns.is_unique:
            raise DataError(f"X has the column {X.columns[X.columns.duplicated()][0]} twice. Drop one.")
        by_feature: dict[str, list[tuple[int, Heading]]] = {}
        for position, heading in enumerate(X.columns):
            by_feature.setdefault(str(heading[0]), []).append((position, heading))
        features = {name: _feature(headings) for name, headings in by_feature.items()}
        return cls(X.columns, features, () if Xstd is None else tuple(_as_table(Xstd).columns))

    @property
    def linear_names(self) -> list[str]:
        return [f"{name}{STANDARDISED}" for name in self.standardised]

    @property
    def most_cuts(self) -> int:
        return max(
            (len(feature.tests) for feature in self.features.values() if feature.kind != "categorical"), default=1
        )

    def frame(self, X: Any, Xstd: Any) -> Frame:
        """With no Xstd, the frame lacks its columns."""
        if not _is_binarized(X):
            raise DataError("The model was fitted on FeatureBinarizer's output. Pass X through the same binarizer.")
        cells = _selected(X, self.headings, "X").to_numpy().T
        ones = np.ascontiguousarray(cells == 1)
        if not (valid := ones | (cells == 0)).all():
            raise DataError(f"Column {self.headings[valid.all(axis=1).argmin()]} of X must hold only 0 and 1.")
        columns = {name: feature.column(ones) for name, feature in self.features.items()}
        if Xstd is not None and self.standardised:
            numbers = check_array(_selected(_as_table(Xstd), self.standardised, "Xstd"), dtype=float, input_name="Xstd")
            if len(numbers) != len(X):
                raise DataError(f"X and Xstd have inconsistent numbers of samples: {len(X)} and {len(numbers)}.")
            columns |= {name: Column("number", row) for name, row in zip(self.linear_names, numbers.T, strict=True)}
        return Frame(columns, len(X))

    def original_frame(self, Xorig: Any) -> Frame:
        """The raw data that the columns were made from, with its levels as the headings list them."""
        wants: dict[str, Want] = {
            name: "as_typed" if feature.kind == "categorical" else "feature" for name, feature in self.features.items()
        }
        table = open_table(Xorig if is_data_frame(Xorig) else _as_table(Xorig), ReadOptions(), wanted=list(wants))
        frame = table.learn(wants).frame
        columns = dict(frame.columns)
        for name, feature in self.features.items():
            if feature.kind == "categorical" and len(feature.tests) > 1:
                codes = columns[name].positions_in(list(feature.tests), other=len(feature.tests))
                columns[name] = Column("categorical", codes, (*feature.tests, OTHER))
        return Frame(columns, frame.rows)

    def restated(self, fit: Fit) -> Fit:
        """The fit with the binarizer's cut points in place of those that the search put between them."""

        def term(found: Term) -> Term:
            tests = tuple(self.features[test.column].restated(test) for test in found.conditions)
            return replace(found, conditions=tests)

        return replace(fit, outputs=tuple(replace(out, terms=tuple(map(term, out.terms))) for out in fit.outputs))


class BinarizedInputs:
    """What `fit` asks of `Inputs`, for columns that `Binarized.frame` has read already."""

    is_array = False

    def __init__(self, frame: Frame) -> None:
        self._frame, self.names, self.rows = frame, tuple(frame.columns), frame.rows

    def learn(self, wants: Mapping[str, Want]) -> Loaded:
        formats = {name: ColumnFormat(name, c.kind, True, c.levels) for name, c in self._frame.columns.items()}
        return Loaded(self._frame, formats, (), place_in_X, {})


def _feature(headings: Sequence[tuple[int, Heading]]) -> _Feature:
    cuts = [value for _, (_, op, value) in headings if op in ("<=", ">")]
    kind: Kind = "categorical" if not cuts else "date" if _is_date(cuts[0]) else "number"
    tests: dict[Any, tuple[int, bool]] = {}
    missing = None
    for position, heading in headings:
        _, op, value = heading
        # AIX360 heads a number's missing values `== NaN`.
        if _POSITIVE.get(op) == "is missing" or (cuts and op in ("==", "!=") and str(value).lower() == "nan"):
            missing = position, _POSITIVE[op] != op
        elif _POSITIVE.get(op) == ("<=" if cuts else "=="):
            tests[_tested_value(value, kind)] = position, _POSITIVE[op] != op
        else:
            raise DataError(
                f"X has the column {heading}, but a feature's operations must be either <= and >, or == and !=, "
                "beside 'is missing' and 'is not missing'."
            )
    return _Feature(kind, dict(sorted(tests.items())), missing)


def _is_date(value: Any) -> bool:
    return isinstance(value, date) or (isinstance(value, str) and value.lstrip("-").count("-") == 2)


def _tested_value(value: Any, kind: Kind) -> float | str:
    if kind == "date":
        return int(pd.Timestamp(value).to_datetime64().astype("datetime64[us]").astype(int)) / (SECONDS_PER_DAY * 1e6)
    return float(value) if kind == "number" else level_of(value)


def _as_table(X: Any) -> pd.DataFrame:
    return X if isinstance(X, pd.DataFrame) else pd.DataFrame(X).add_prefix("x")


def _selected(table: pd.DataFrame, columns: Any, name: str) -> pd.DataFrame:
    positions = {heading: position for position, heading in enumerate(table.columns)}
    if absent := [str(heading) for heading in columns if heading not in positions]:
        raise DataError(f"{name} lacks {listed(absent, limit=3)}. Use the binarizer that made the training columns.")
    return table.iloc[:, [positions[heading] for heading in columns]]


def _paired(X: Any, Xstd: Any) -> Any:
    """X and Xstd as one argument, which is also how a Pipeline hands over what the binarizer returns."""
    if Xstd is None:
        return X
    if not _is_binarized(X):
        raise DataError(
            "Xstd goes with FeatureBinarizer's output, and X is not that. With raw data, useOrd=True is enough. "
            "Pass row weights as sample_weight=."
        )
    return X, Xstd


def _unpaired(X: Any) -> tuple[Any, Any]:
    return X if isinstance(X, tuple) and len(X) == 2 and _is_binarized(X[0]) else (X, None)


class _RuleModel(DeclaredEstimator):
    useOrd: bool

    def fit(self, X: Any, y: Any, Xstd: Any = None, sample_weight: Any = None) -> Self:  # type: ignore[override]
        """Fit to raw data, or to FeatureBinarizer's 0/1 columns and, with `useOrd`, its standardised ones."""
        return self._train(_paired(X, Xstd), y, sample_weight)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, for `linfit.load` and for every command."""
        if getattr(self, "_binarized", None) is not None:
            raise ConfigError(
                "A model file reads raw data, and this model was fitted on FeatureBinarizer's output. "
                "Fit it on the raw data frame, or pickle it together with the binarizer."
            )
        super().save(path)

    def compute_conjunctions(self, X: Any) -> pd.DataFrame:
        """A 0/1 column for each rule, headed as `explain` words it."""
        X = _unpaired(X)[0]
        frame = self._frame(X, with_linear=False)
        evaluator = Evaluator(frame, self.model_.predictor.fill)
        terms = (term for output in self.fit_.outputs for term in shown_terms(output))
        rules = {self._text(t): evaluator.holds(t.conditions) for t in terms if t.conditions and t.column is None}
        return pd.DataFrame(rules, index=X.index if isinstance(X, pd.DataFrame) else range(frame.rows), dtype=int)

    def explain(self, maxCoeffs: int | None = None, highDegOnly: bool = False, prec: int | None = None) -> pd.DataFrame:
        """The intercept, then the terms by falling importance. They add up to the prediction, or to the log-odds.

        `maxCoeffs` keeps that many terms, and `highDegOnly` the rules over several features. `prec` rounds the
        coefficients to that many decimals; cut points are never rounded. A row that bears just a feature's name
        multiplies that column of X, or of Xstd if the model was fitted on one.
        """
        check_is_fitted(self, "model_")
        top = read(maxCoeffs, int | None, Option("", ge=0), ("maxCoeffs",))
        table = pd.DataFrame(
            [
                (self._text(term), term.coefficient, term.support, term.importance, output.name)
                for output in self.fit_.outputs
                for term in shown_terms(output, top, highDegOnly)
            ],
            columns=["rule", "coefficient", "support", "importance", "output"],
        )
        table = table if len(self.fit_.outputs) > 1 else table.drop(columns="output")
        return table if prec is None else table.round({"coefficient": prec})

    def visualize(
        self, Xorig: Any, fb: Any = None, features: Sequence[Any] | None = None
    ) -> tuple[dict[str, Any], pd.Series]:
        """A figure for each feature's additive effect, and the effects' variances over `Xorig`, largest first.

        `Xorig` is raw data. `fb`, the binarizer, is needed only to undo the scaling of Xstd.
        """
        check_is_fitted(self, "model_")
        outputs = self.fit_.outputs
        if self._binarized is None:
            frame = self._frame(Xorig)
        else:
            frame = self._binarized.original_frame(Xorig)
            outputs = tuple(replace(out, terms=tuple(_in_original_units(out.terms, fb))) for out in outputs)
        wanted = list(frame.columns) if features is None else [str(name) for name in np.atleast_1d(features)]
        for name in wanted:
            if name not in frame.columns:
                raise ConfigError(
                    f"features names {name!r}, which the model does not read. {suggest(name, frame.columns)}"
                )

        unit = "log-odds" if self.declaration.task == "classification" else "prediction"
        fill = self.model_.predictor.fill if fb is None or self._binarized is None else fb.fill_
        return _effect_figures(outputs, frame, fill, wanted, f"Effect on the {unit}")

    def _text(self, term: Term) -> str:
        text = term_text(term, self.model_.roles.features)
        return text.removesuffix(STANDARDISED) if self._binarized and term.column else text

    def _inputs_at_fit(self, X: Any, has_levels: bool) -> Any:
        X, Xstd = _unpaired(X)
        self._binarized: Binarized | None = None
        if not _is_binarized(X):
            return super()._inputs_at_fit(X, has_levels)
        if has_levels:
            raise ConfigError("categorical is for raw data. Give those columns to the binarizer, as colCateg.")
        if self.useOrd and Xstd is None:
            raise DataError("useOrd needs Xstd beside the 0/1 columns. FeatureBinarizer(returnOrd=True) returns both.")
        self._binarized = Binarized.learn(X, Xstd if self.useOrd else None)
        self.n_features_in_ = X.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        return BinarizedInputs(self._binarized.frame(X, Xstd))

    def _fit(self, problem: Problem, options: Any) -> Fit:
        if self._binarized is None:
            return super()._fit(problem, options)
        # The binarizer has chosen the cut points, so the search is offered every one.
        options = build(type(options), {**vars(options), "numThresh": self._binarized.most_cuts})
        fit = self.declaration.fit(problem, options, self._binarized.linear_names)  # type: ignore[call-arg]
        return self._binarized.restated(fit)

    def _frame(self, X: Any, with_linear: bool = True) -> Frame:
        check_is_fitted(self, "model_")
        X, Xstd = _unpaired(X)
        if self._binarized is None:
            if _is_binarized(X):
                raise DataError("The model was fitted on raw data, but X is FeatureBinarizer's output. Pass it raw.")
            return super()._frame(X)
        frame = self._binarized.frame(X, Xstd)
        if with_linear and Xstd is None and self._binarized.standardised:
            raise DataError("The model was fitted with Xstd, so it needs Xstd to predict.")
        return frame


def _in_original_units(terms: Sequence[Term], fb: Any) -> Iterator[Term]:
    """Terms in Xstd as terms in the columns that it was made from, but for a constant."""
    for term in terms:
        if term.column is None:
            yield term
            continue
        name = term.column.removesuffix(STANDARDISED)
        if name not in getattr(fb, "scales_", ()):
            raise DataError(f"The model has a term in Xstd's {name!r}, so visualize needs the binarizer that made it.")
        slope = term.coefficient / fb.scales_[name]
        if name in fb.fill_:
            yield Term(slope, column=name)
        else:
            yield Term(slope, (Condition(name, "is not missing"),), name)
            yield Term(slope * fb.means_[name], (Condition(name, "is missing"),))


class LinearRuleRegression(_RuleModel, LegoRegressor):
    """A sparse linear model over rules, each an AND of conditions."""

    declaration = LINEAR_RULES

    def fit(self, X: Any, y: Any, Xstd: Any = None, sample_weight: Any = None, *, exposure: Any = None) -> Self:  # type: ignore[override]
        """As the classifier's. With `exposure`, the model predicts y per unit of it."""
        return self._train(_paired(X, Xstd), y, sample_weight, exposure)

    def predict(self, X: Any, Xstd: Any = None) -> FloatArray:
        return super().predict(_paired(X, Xstd))


class LogisticRuleRegression(_RuleModel, Classifier):
    """A sparse logistic model over rules, each an AND of conditions."""

    declaration = LOGISTIC_RULES

    def decision_function(self, X: Any, Xstd: Any = None) -> FloatArray:
        return super().decision_function(_paired(X, Xstd))

    def predict_proba(self, X: Any, Xstd: Any = None) -> FloatArray:
        return super().predict_proba(_paired(X, Xstd))

    def predict(self, X: Any, Xstd: Any = None) -> np.ndarray:
        return super().predict(_paired(X, Xstd))


def _effect_figures(
    outputs: Sequence[Output], frame: Frame, fill: Fill, wanted: Sequence[str], y_label: str
) -> tuple[dict[str, Any], pd.Series]:
    """The figures of the `wanted` features that have an effect, and its variance over `frame`, largest first."""
    from matplotlib import pyplot

    from linfit.reporting.effect_panel import draw_effect
    from linfit.reporting.figures import add_legend, drawing

    evaluator = Evaluator(frame, fill)
    by_output = [additive_terms(output) for output in outputs]
    terms = {name: [found.get(name, []) for found in by_output] for name in wanted}
    variances = pd.Series(
        {name: sum(evaluator.total(own).var() for own in lists) for name, lists in terms.items() if any(lists)},
        dtype=float,
    ).sort_values(ascending=False, kind="stable")
    kinds = {name: frame[name].kind for name in variances.index}
    figures = {}
    for feature in learn_features(frame, kinds).values():
        centred = [
            [replace(term, mean=term.coefficient * float(np.mean(evaluator.basis(term)))) for term in own]
            for own in terms[feature.name]
        ]
        effects = {out.name: effect_of(own, feature, fill) for out, own in zip(outputs, centred, strict=True)}
        # Made through pyplot, so that notebooks and `plt.show()` display it.
        with (
            drawing([feature.name, *feature.levels, *effects, y_label]),
            pyplot.rc_context({"figure.max_open_warning": 0}),
        ):
            figures[feature.name], axes = pyplot.subplots(figsize=(5.5, 3.5), layout="constrained")
            draw_effect(axes, list(effects.values()))
            (axes.set_xlabel if feature.kind == "categorical" else axes.set_ylabel)(y_label)
            if len(effects) > 1:
                add_legend(figures[feature.name], list(effects))
    return figures, variances
