"""The rule models with AIX360's interface: binarized columns or raw data, `Xstd`, `explain` and `visualize`."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from linfit.model.effects import additive_terms, effect_of
from linfit.model.explanation import shown_terms
from linfit.models.base.arrays import FloatArray
from linfit.models.base.encoder import learn_features
from linfit.models.base.errors import ConfigError, DataError, suggest
from linfit.models.base.estimator import Problem
from linfit.models.base.frame import Frame
from linfit.models.base.options import Option, build, read
from linfit.models.base.scores import Evaluator
from linfit.models.base.terms import Condition, Fill, Fit, Output, Term, term_text
from linfit.models.rules.estimators import LINEAR_RULES, LOGISTIC_RULES
from linfit.sklearn.base import Classifier, DeclaredEstimator
from linfit.sklearn.binarizer import STANDARDISED, Binarized, BinarizedInputs, is_binarized
from linfit.sklearn.sklego import LegoRegressor


def _paired(X: Any, Xstd: Any) -> Any:
    """X and Xstd as one argument, which is also how a Pipeline hands over what the binarizer returns."""
    if Xstd is None:
        return X
    if not is_binarized(X):
        raise DataError(
            "Xstd goes with FeatureBinarizer's output, and X is not that. With raw data, useOrd=True is enough. "
            "Pass row weights as sample_weight=."
        )
    return X, Xstd


def _unpaired(X: Any) -> tuple[Any, Any]:
    return X if isinstance(X, tuple) and len(X) == 2 and is_binarized(X[0]) else (X, None)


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
        if not is_binarized(X):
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
            if is_binarized(X):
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
