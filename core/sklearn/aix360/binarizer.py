"""Conditions as 0/1 columns, for code that prepares the input of a rule model itself."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from linfit.io.data_frame import in_memory, is_data_frame
from linfit.io.formats import Want
from linfit.model.roles import column_names
from linfit.models.base.cuts import cut_points
from linfit.models.base.encoder import Feature
from linfit.models.base.errors import ConfigError
from linfit.models.base.frame import Frame, refuse_extremes
from linfit.models.base.options import Option, build, fields_of
from linfit.models.base.scores import Evaluator
from linfit.models.base.terms import Condition, Op
from linfit.models.rules.estimators import LINEAR_RULES
from linfit.sklearn.aix360.binarized import LEVELS, heading_of
from linfit.sklearn.inputs import Inputs

_OPPOSITES: dict[Op, Op] = {"<=": ">", "==": "!=", "is missing": "is not missing"}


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
        headings = [heading_of(test, self.kinds_[test.column], self.threshStr) for test in self.conditions_]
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
