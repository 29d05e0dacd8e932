"""The scikit-learn interface, written once. `fit` trains a `Model` as `linfit train` does, and `predict` asks it."""

import inspect
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, check_random_state

from linfit.config.job import Job
from linfit.config.keys import Config, Data
from linfit.io.formats import ColumnFormat
from linfit.model.new_data import Surprises
from linfit.model.roles import column_names
from linfit.models.base.arrays import FloatArray
from linfit.models.base.errors import DataError, issue_warnings
from linfit.models.base.estimator import Estimator, Problem
from linfit.models.base.frame import Column, Frame
from linfit.models.base.options import Option, build, fields_of
from linfit.models.base.scores import apply_link
from linfit.models.base.terms import Fit, Output, Term, term_text
from linfit.models.base.threads import own_threads
from linfit.sklearn.inputs import Inputs, class_column, number_column, own_name, place_in_X, weight_column
from linfit.training.dataset import Dataset, dataset_of, select_columns
from linfit.training.fit import Recipe
from linfit.training.run import check_dataset, make_model


@dataclass(frozen=True, kw_only=True)
class SharedOptions:
    """The arguments of every class that stand for a config's `data.categorical` and `seed`."""

    categorical: Annotated[tuple[int | str, ...] | None, Option("Columns whose cells are levels as typed.")] = None
    random_state: Annotated[int, fields_of(Config)["seed"].option] = 0


def _constructor(declaration: Estimator) -> Callable[..., None]:
    """An `__init__` that stores the declared options, with the signature that scikit-learn inspects."""
    fields = {**fields_of(declaration.options), **fields_of(SharedOptions)}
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
    """A subclass sets `declaration`, and gets its constructor, `fit`, `save` and scoring from that."""

    declaration: ClassVar[Estimator]
    # For a subclass whose own constructor leaves them out.
    categorical: Any = None
    random_state: Any = 0

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "declaration" in vars(cls) and "__init__" not in vars(cls):
            cls.__init__ = _constructor(cls.declaration)  # type: ignore[method-assign]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = not self.declaration.fills_numbers
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to an array of numbers, or to a data frame that may also hold text, dates and missing values."""
        return self._train(X, y, sample_weight)

    def _train(self, X: Any, y: Any, sample_weight: Any, exposure: Any = None) -> Self:
        if y is None:
            raise DataError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        shared = self._shared_options()
        inputs = self._inputs_at_fit(X, has_levels=bool(shared.categorical))
        data, columns = self._beside_X(y, sample_weight, exposure, inputs)
        data = replace(data, categorical=column_names("categorical", shared.categorical or (), inputs.names))
        estimator = replace(self.declaration, name=self._name(), fit=self._fit)
        job = Job(Config(data=data, estimator=estimator.name, seed=shared.random_state), estimator, (self._options(),))
        with own_threads():
            dataset = self._dataset(job, inputs, columns)
            check_dataset(job, dataset)
            recipe = Recipe.of(job, job.options, dataset.roles, for_saving=True)
            # The medians would take as long as the fit, and an array may have no missing value to fill.
            fitted = recipe.fit(dataset.source, fill={} if inputs.is_array and estimator.form == "linear" else None)
            self.model_ = make_model(fitted, dataset)
        self._publish(self.model_.predictor.pooled)
        issue_warnings(self.model_.record.notes, stacklevel=3)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, for `linfit.load` and for every command."""
        check_is_fitted(self, "model_")
        self.model_.save(path)

    @property
    def terms_(self) -> list[Any]:
        """The names of the entries of `coef_`, for each output if there are several."""
        kinds = self.model_.roles.features
        names = [[term_text(term, kinds) for term in out.terms if not term.is_intercept] for out in self.fit_.outputs]
        return names[0] if len(names) == 1 else names

    def _name(self) -> str:
        return self.declaration.name

    def _options(self) -> Any:
        options = self.declaration.options
        return build(options, {name: getattr(self, name) for name in fields_of(options)})

    def _shared_options(self) -> SharedOptions:
        seed = self.random_state
        if seed is None or isinstance(seed, np.random.RandomState):
            seed = check_random_state(seed).randint(2**31 - 1)
        return build(SharedOptions, {"categorical": self.categorical, "random_state": seed})

    def _inputs_at_fit(self, X: Any, has_levels: bool) -> Any:
        return Inputs.at_fit(self, X, has_levels)

    def _beside_X(self, y: Any, sample_weight: Any, exposure: Any, inputs: Inputs) -> tuple[Data, dict[str, Column]]:
        """The arguments that come beside X as named columns, and the config's `data` that gives them their roles."""
        data = Data(path="X", target=own_name(y, "y", inputs.names))
        columns = {data.target: self._target(y, inputs.rows)}
        if sample_weight is not None:
            name = own_name(sample_weight, "weight", [*inputs.names, *columns])
            data, columns[name] = replace(data, weight=name), weight_column(sample_weight, inputs.rows)
        if exposure is not None:
            name = own_name(exposure, "exposure", [*inputs.names, *columns])
            data, columns[name] = replace(data, exposure=name), number_column(exposure, inputs.rows, "exposure")
        return data, columns

    def _target(self, y: Any, rows: int) -> Column:
        return number_column(y, rows)

    def _format(self, name: str, column: Column) -> ColumnFormat:
        return ColumnFormat(name, "number")

    def _dataset(self, job: Job, inputs: Inputs, columns: dict[str, Column]) -> Dataset:
        selection = select_columns(job, [*inputs.names, *columns])
        loaded = inputs.learn({name: want for name, want in selection.wants.items() if name not in columns})
        formats = loaded.formats | {name: self._format(name, column) for name, column in columns.items()}
        return dataset_of(selection, replace(loaded, frame=loaded.frame.adding(columns), formats=formats))

    def _fit(self, problem: Problem, options: Any) -> Fit:
        return self.declaration.fit(problem, options)

    def _publish(self, fit: Fit) -> None:
        """Set the fitted attributes. `fit_` is the model's fit, in the order of X's columns and of `classes_`."""
        is_linear = self.declaration.form == "linear"
        self.fit_ = fit = _in_column_order(fit, list(self.model_.roles.features)) if is_linear else fit
        self.objective_, self.gap_ = fit.objective, fit.gap
        self.notes_ = [note.text for note in self.model_.record.notes]
        if fit.smoother is not None:
            return
        coefs = [np.array([t.coefficient for t in output.terms if not t.is_intercept]) for output in fit.outputs]
        intercepts = [sum((t.coefficient for t in output.terms if t.is_intercept), 0.0) for output in fit.outputs]
        # Only in a linear model do the outputs share their terms, so that the coefficients form a matrix.
        self.coef_: Any = coefs[0] if len(coefs) == 1 else np.array(coefs) if is_linear else coefs
        self.intercept_: Any = intercepts[0] if len(coefs) == 1 else np.array(intercepts)
        self.n_iter_ = fit.iterations

    def _frame(self, X: Any) -> Frame:
        check_is_fitted(self, "model_")
        predictor = self.model_.predictor
        frame = Inputs.at_predict(self, X).read({name: predictor.formats[name] for name in predictor.roles.inputs})
        surprises = Surprises()
        surprises.look(predictor, frame, place_in_X)
        issue_warnings(surprises.as_notes(predictor), stacklevel=4)
        return frame

    def _predictions(self, X: Any) -> FloatArray:
        frame = self._frame(X)
        return self.model_.predictor.predict(frame)


def _in_column_order(fit: Fit, names: Sequence[str]) -> Fit:
    positions = {name: position for position, name in enumerate(names)}

    def position(term: Term) -> int:
        return -1 if term.is_intercept else positions[term.conditions[0].column if term.column is None else term.column]

    return replace(fit, outputs=tuple(replace(o, terms=tuple(sorted(o.terms, key=position))) for o in fit.outputs))


class Regressor(RegressorMixin, DeclaredEstimator):
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, exposure: Any = None) -> Self:
        """Fit to an array or a data frame. With `exposure`, the model predicts y per unit of it."""
        return self._train(X, y, sample_weight, exposure)

    def predict(self, X: Any) -> FloatArray:
        """One value per row, or rows × quantiles where there are several."""
        values = self._predictions(X)
        return values if values.shape[1] > 1 else values[:, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, exposure: Any = None) -> float:
        """R²; with several quantiles, the mean share of the pinball loss that is explained."""
        check_is_fitted(self, "model_")
        if exposure is not None:
            y, exposure = (number_column(values, len(y)).values for values in (y, exposure))
            y = np.divide(y, exposure, out=np.zeros(len(y)), where=exposure > 0)
            sample_weight = exposure * (1 if sample_weight is None else np.asarray(sample_weight))
        if len(quantiles := self.model_.predictor.quantiles) < 2:
            return super().score(X, y, sample_weight)
        from sklearn.metrics import d2_pinball_score

        pairs = zip(quantiles, self.predict(X).T, strict=True)
        return float(
            np.mean([d2_pinball_score(y, values, sample_weight=sample_weight, alpha=q) for q, values in pairs])
        )


class Classifier(ClassifierMixin, DeclaredEstimator):
    """The model orders its classes as the commands do: `no` before `Yes`, and `9` before `10`.

    scikit-learn's metrics take the columns of `predict_proba` to be in NumPy's order, so `classes_` is in that.
    """

    def decision_function(self, X: Any) -> FloatArray:
        """The log-odds of `classes_[1]`, or rows × classes where there are more than two."""
        frame = self._frame(X)
        values, link = self.model_.predictor.scores(frame), self.fit_.link
        if link == "logistic":
            return values[:, 0] if self._order == [0, 1] else -values[:, 0]
        return (values if link == "ovr" else apply_link(link, values)).take(self._order, axis=1)

    def predict_proba(self, X: Any) -> FloatArray:
        values = self._predictions(X)
        return values if self._order == sorted(self._order) else values.take(self._order, axis=1)

    def predict(self, X: Any) -> np.ndarray:
        decisions = self._predictions(X).argmax(axis=1)
        return self.classes_[np.argsort(self._order)][decisions]

    def _target(self, y: Any, rows: int) -> Column:
        self.classes_, column = class_column(y, rows)
        self._levels = column.levels
        return column

    def _format(self, name: str, column: Column) -> ColumnFormat:
        return ColumnFormat(name, column.kind, bool(column.levels) and isinstance(self.classes_[0], str), column.levels)

    def _publish(self, fit: Fit) -> None:
        classes = self.model_.roles.classes
        # A class whose rows all have a weight of 0 is gone.
        self.classes_ = self.classes_[[level in classes for level in self._levels]]
        self._order = [classes.index(level) for level in self._levels if level in classes]
        super()._publish(_in_class_order(fit, classes, self._order))


def _in_class_order(fit: Fit, classes: Sequence[str], order: Sequence[int]) -> Fit:
    """The same fit, for the classes at the positions in `order`."""
    if fit.link == "ovr":
        return replace(fit, outputs=tuple(fit.outputs[k] for k in order))
    by_pair = dict(zip(combinations(range(len(order)), 2), fit.outputs, strict=True))

    def opposite(i: int, j: int) -> Output:
        terms = (replace(term, coefficient=0.0 - term.coefficient, mean=-term.mean) for term in by_pair[j, i].terms)
        return Output(classes[j] if len(order) == 2 else f"{classes[j]} vs {classes[i]}", tuple(terms))

    return replace(fit, outputs=tuple(by_pair[i, j] if i < j else opposite(i, j) for i, j in combinations(order, 2)))
