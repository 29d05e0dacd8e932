"""The scikit-learn interface, written once over an estimator's declaration."""

import inspect
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from linfit.model.roles import Roles, sensitive_names, trains_on_sensitive
from linfit.models.base.arrays import FloatArray
from linfit.models.base.errors import DataError, issue_warnings
from linfit.models.base.estimator import Estimator, Options, Problem
from linfit.models.base.frame import Column, Frame
from linfit.models.base.options import build, fields_of, level_of
from linfit.models.base.scores import apply_link, matrix_scores, scores
from linfit.models.base.terms import Fit, term_text
from linfit.models.base.threads import own_threads
from linfit.models.lowess import smooth
from linfit.sklearn.inputs import Inputs, class_column, number_column, weight_column
from linfit.training.fit import make_problem
from linfit.training.importance import measure_terms

# Names of columns are trimmed, so a leading space keeps these apart from the user's.
_TARGET, _WEIGHT = " target", " weight"


def _constructor(declaration: Estimator) -> Callable[..., None]:
    """An `__init__` that stores the declared options, with the signature that scikit-learn inspects."""
    fields = fields_of(declaration.options)
    Parameter = inspect.Parameter
    parameters = [
        Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=fields[name].default)
        for name in declaration.positional
    ] + [
        Parameter(name, Parameter.KEYWORD_ONLY, default=field.default)
        for name, field in fields.items()
        if name not in declaration.positional
    ]
    signature = inspect.Signature([Parameter("self", Parameter.POSITIONAL_OR_KEYWORD), *parameters])

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        for name in sorted(kwargs.keys() & declaration.options.retired.keys()):
            raise TypeError(f"{declaration.name} has no option {name!r}. {declaration.options.retired[name]}")
        given = signature.bind(self, *args, **kwargs).arguments
        for name, field in fields.items():
            setattr(self, name, given.get(name, field.default))

    __init__.__signature__ = signature  # type: ignore[attr-defined]
    return __init__


class DeclaredEstimator(BaseEstimator):
    """A subclass sets `declaration`, and gets its constructor, `fit` and scoring from that."""

    declaration: ClassVar[Estimator]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "declaration" in vars(cls) and "__init__" not in vars(cls):
            cls.__init__ = _constructor(cls.declaration)  # type: ignore[method-assign]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.declaration.form == "rules"
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to an array of numbers, or to a data frame that may also hold text, dates and gaps."""
        options = self._options()
        with own_threads():
            problem = self._problem(X, y, sample_weight, options)
            fit = self._fit(problem, options)
            if self.declaration.form == "rules":
                fit = measure_terms(fit, problem)
        self.fit_, self.fill_ = fit, problem.fill
        self.kinds_ = {feature.name: feature.kind for feature in problem.features}
        self.objective_, self.gap_, self.notes_ = fit.objective, fit.gap, [note.text for note in fit.notes]
        self._publish(fit, problem)
        issue_warnings(fit.notes)
        return self

    def _options(self) -> Any:
        options = self.declaration.options
        return build(options, {name: getattr(self, name) for name in fields_of(options)})

    def _fit(self, problem: Problem, options: Any) -> Fit:
        return self.declaration.fit(problem, options)

    @property
    def terms_(self) -> list[Any]:
        """The names of the entries of `coef_`, for each output if there are several."""
        outputs = self.fit_.outputs
        names = [[term_text(term, self.kinds_) for term in out.terms if not term.is_intercept] for out in outputs]
        return names[0] if len(names) == 1 else names

    def _publish(self, fit: Fit, problem: Problem) -> None:
        """Set the fitted attributes."""
        coefs = [np.array([t.coefficient for t in output.terms if not t.is_intercept]) for output in fit.outputs]
        intercepts = [sum((t.coefficient for t in output.terms if t.is_intercept), 0.0) for output in fit.outputs]
        self.coef_: Any
        self.intercept_: Any
        if len(fit.outputs) == 1:
            self.coef_, self.intercept_ = coefs[0], intercepts[0]
        else:
            # Each output of a rule model has rules of its own, so their coefficients form no matrix.
            self.coef_ = coefs if self.declaration.form == "rules" else np.array(coefs)
            self.intercept_ = np.array(intercepts)
        self.n_iter_ = fit.iterations

    def _problem(self, X: Any, y: Any, sample_weight: Any, options: Options) -> Problem:
        if y is None:
            raise DataError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        frame = self._learn_inputs(X)
        names = list(frame.columns)
        sensitive = sensitive_names(options, names, names)
        features = [name for name in names if name not in sensitive or trains_on_sensitive(options)]
        weights = {} if sample_weight is None else {_WEIGHT: weight_column(sample_weight, frame.rows)}
        target = self._target(y, frame.rows)
        frame = frame.adding({_TARGET: target, **weights})
        if weights and not weights[_WEIGHT].values.all():
            frame = frame.take(np.flatnonzero(weights[_WEIGHT].values))
        roles = Roles(
            features={name: frame[name].kind for name in features},
            target=_TARGET,
            classes=target.levels,
            weight=_WEIGHT if weights else None,
            sensitive={name: frame[name].kind for name in sensitive},
        )
        # An array may have no gaps at predict time either, so it needs no fill values.
        is_array = frame.matrix is not None and self._inputs.formats is None
        return make_problem(frame, roles, self.declaration, fill={} if is_array else None)

    def _learn_inputs(self, X: Any) -> Frame:
        self._inputs, frame = Inputs.learn(self, X, allow_nan=self.declaration.form == "rules")
        return frame

    def _target(self, y: Any, rows: int) -> Column:
        return number_column(y, rows)

    def _frame(self, X: Any) -> Frame:
        check_is_fitted(self, "fit_")
        return self._inputs.read(self, X, needed=list(self.kinds_))

    def _scores(self, X: Any) -> FloatArray:
        """Rows × outputs, before the link."""
        frame = self._frame(X)
        if (values := matrix_scores(self.fit_, frame)) is not None:
            return values
        with own_threads():
            if self.fit_.smoother is not None:
                return smooth(self.fit_.smoother, frame, self.fill_)[:, None]
            return scores(self.fit_, frame, self.fill_)


class Regressor(RegressorMixin, DeclaredEstimator):
    def _publish(self, fit: Fit, problem: Problem) -> None:
        super()._publish(fit, problem)
        bound = "best found" if fit.gap is None else f"optimal to a relative gap of {fit.gap:.1e}"
        self.convergence_status_ = f"Converged: {bound}."

    def predict(self, X: Any) -> FloatArray:
        """One value per row, or rows × quantiles where there are several."""
        values = self._scores(X)
        return apply_link(self.fit_.link, values) if values.shape[1] > 1 else values[:, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R²; with several quantiles, the mean share of the pinball loss that is explained."""
        check_is_fitted(self, "fit_")
        if self.fit_.link != "sorted":
            return super().score(X, y, sample_weight)
        from sklearn.metrics import d2_pinball_score

        pairs = zip(self._options().quantiles(), self.predict(X).T, strict=True)
        return float(
            np.mean([d2_pinball_score(y, values, sample_weight=sample_weight, alpha=q) for q, values in pairs])
        )


class Classifier(ClassifierMixin, DeclaredEstimator):
    def _target(self, y: Any, rows: int) -> Column:
        self.classes_, codes = class_column(y, rows)
        return Column("categorical", codes, tuple(map(level_of, self.classes_)))

    def decision_function(self, X: Any) -> FloatArray:
        """The log-odds of `classes_[1]`, or rows × classes where there are more than two."""
        values = self._scores(X)
        if self.fit_.link == "logistic":
            return values[:, 0]
        return values if self.fit_.link == "ovr" else apply_link(self.fit_.link, values)

    def predict_proba(self, X: Any) -> FloatArray:
        values = self._scores(X)
        return apply_link(self.fit_.link, values)

    def predict(self, X: Any) -> np.ndarray:
        decisions = self.predict_proba(X).argmax(axis=1)
        return self.classes_[decisions]
