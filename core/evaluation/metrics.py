"""A model's metrics beside those of the best constant, from running sums that are weighted by the row weights."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from linfit.evaluation.auc import AreaUnderCurve
from linfit.model.predictor import Predictor
from linfit.model.roles import Roles
from linfit.models.base.arrays import FloatArray
from linfit.models.base.errors import DataError
from linfit.models.base.estimator import Estimator, Options, Problem
from linfit.models.base.families import Family
from linfit.models.base.frame import Column, Frame
from linfit.models.base.scores import apply_link
from linfit.models.base.terms import value_text
from linfit.models.fairness import FairnessOptions
from linfit.models.group_rates import SMALL_GROUP, Criterion, Selection
from linfit.progress import report_progress

RATIOS = ("parity_ratio", "opportunity_ratio")
HIGHER_IS_BETTER = ("r2", "accuracy", "auc", "d2", "gini")


def metric_names(estimator: Estimator, options: Options) -> tuple[str, ...]:
    family = options.family()
    if estimator.task == "classification":
        return ("accuracy", "auc", *family.metrics, *(RATIOS if _has_groups(options) else ()))
    return (*family.metrics, *(() if family.point_prediction is None else ("r2", "rmse", "mae")))


def tuning_metric(estimator: Estimator, options: Options, tuned: Collection[str]) -> str:
    """The family's own metric, unless the candidates differ in it."""
    family = options.family()
    if _has_groups(options):
        return "accuracy"
    is_shared = not any(field.name in tuned for field in fields(family))
    return family.metrics[0] if family.metrics and is_shared else "rmse"


def _has_groups(options: Options) -> bool:
    return isinstance(options, FairnessOptions) and bool(options.sensitive_cols)


# Out of memory, the constant is taken from about this many evenly spaced rows.
_BASELINE_ROWS = 1_000_000


def best_constant(problem: Problem, options: Options) -> tuple[float, ...]:
    """Shaped like a row of predictions."""
    step = 1 if isinstance(problem.source, Frame) else max(1, problem.source.rows // _BASELINE_ROWS)

    def thinned(frame: Frame) -> np.ndarray:
        weights = problem.weights(frame)
        return np.array([values[::step] for values in (problem.targets(frame), weights) if values is not None])

    targets, *given = np.hstack(list(problem.source.map(thinned)))
    weights = given[0] if given else None
    if problem.classes:
        totals = np.bincount(targets.astype(np.intp), weights, len(problem.classes))
        return tuple((totals / totals.sum()).tolist())
    family = options.family()
    scores = [part.best_constant(targets, weights) for part in family.outputs().values()]
    return tuple(apply_link(family.link, np.array([scores]))[0].tolist())


if TYPE_CHECKING:
    from linfit.model.model import Model
    from linfit.model.new_data import NewData

Metrics = dict[str, float | None]

# Scores that the areas under the curve hold in memory, over all classes.
_SCORES_HELD = 2**19
_CRITERIA: tuple[Criterion, ...] = ("demographic_parity", "equal_opportunity")  # as `RATIOS` names them


@dataclass(frozen=True)
class Scored:
    """Some rows with their predictions."""

    targets: FloatArray  # values, or positions among the classes
    weights: FloatArray
    predictions: FloatArray  # rows × predictions, or rows × classes
    baseline: tuple[float, ...]  # empty for a model with no training record
    sensitive: Mapping[str, Column]


def scored_rows(predictor: Predictor, frame: Frame) -> Scored:
    roles = predictor.roles
    target = frame[roles.target]
    weights = frame.columns.get(roles.weight) if roles.weight else None
    return Scored(
        targets=target.positions_in(roles.classes).astype(float) if roles.classes else target.values,
        weights=np.ones(frame.rows) if weights is None else weights.values,
        predictions=predictor.predict(frame),
        baseline=predictor.baseline,
        sensitive={name: frame[name] for name in roles.sensitive if name in frame.columns},
    )


def score_data(model: "Model", data: "NewData", watch: Callable[[Scored], None] = lambda _: None) -> dict[str, Any]:
    """The scores of a whole file. `watch` sees each batch too."""
    predictor = model.predictor
    scorer = Scorer(predictor.roles, predictor.family)
    for scored in data.map(lambda frame, _: scored_rows(predictor, frame)):
        scorer.add(scored)
        watch(scored)
        report_progress("Scoring", scorer.rows, data.table.rows_hint)
    if not scorer.rows:
        raise DataError(f"{data.table.name} has no rows with a value of {model.roles.target!r} to score.")
    return scorer.scores()


class Scorer:
    def __init__(self, roles: Roles, family: Family) -> None:
        def tally() -> _Tally:
            if roles.classes:
                return _ClassificationTally(family, len(roles.classes))
            return _RateTally(family) if "deviance" in family.metrics else _RegressionTally(family)

        self._model, self._baseline = tally(), tally()
        self._groups = _GroupTally(roles)
        self.rows = 0

    def add(self, scored: Scored) -> None:
        if not len(scored.targets):
            return
        self.rows += len(scored.targets)
        with np.errstate(over="ignore", invalid="ignore"):
            self._model.add(scored)
            if scored.baseline:
                self._baseline.add(
                    replace(scored, predictions=np.broadcast_to(scored.baseline, scored.predictions.shape))
                )
        if scored.sensitive:
            self._groups.add(scored)

    def scores(self) -> dict[str, Any]:
        """`rows`, `metrics` and `baseline`; with sensitive columns also `groups`, and the label that rates are of."""
        metrics, baseline = (
            _finite(tally.metrics()) if tally.weight else {} for tally in (self._model, self._baseline)
        )
        if constant := baseline.get("deviance"):
            baseline["d2"] = 0.0
            metrics["d2"] = None if (deviance := metrics["deviance"]) is None else 1 - deviance / constant
        return {
            "rows": self.rows,
            "metrics": metrics | self._groups.ratios(),
            "baseline": baseline,
            **self._groups.table(),
        }


def _finite(metrics: Metrics) -> Metrics:
    return {name: value if value is not None and math.isfinite(value) else None for name, value in metrics.items()}


class _Tally:
    """The means of the family's own measures."""

    def __init__(self, family: Family) -> None:
        self.family, self.weight = family, 0.0
        self._sums: defaultdict[str, float] = defaultdict(float)

    def add(self, rows: Scored) -> None:
        self.weight += float(rows.weights.sum())
        for name, values in self.family.measures(rows.targets, rows.predictions).items():
            self._sums[name] += float(rows.weights @ values)

    def metrics(self) -> Metrics:
        return {name: total / self.weight for name, total in self._sums.items()}


class _RegressionTally(_Tally):
    _squares = _sizes = 0.0  # of the residuals
    # The target's spread is merged batch by batch about the running mean, which avoids cancellation.
    _mean = _spread = 0.0

    def add(self, rows: Scored) -> None:
        targets, weights, before = rows.targets, rows.weights, self.weight
        super().add(rows)
        if self.family.point_prediction is None:
            return
        residuals = targets - rows.predictions[:, self.family.point_prediction]
        self._squares += float(weights @ residuals**2)
        self._sizes += float(weights @ np.abs(residuals))
        weight = float(weights.sum())
        mean, share = float(targets[0] + weights @ (targets - targets[0]) / weight), weight / self.weight
        self._spread += float(weights @ (targets - mean) ** 2) + before * share * (mean - self._mean) ** 2
        self._mean += share * (mean - self._mean)

    def metrics(self) -> Metrics:
        if self.family.point_prediction is None:
            return super().metrics()
        return super().metrics() | {
            "r2": 1 - self._squares / self._spread if self._spread > 0 else None,
            "rmse": (self._squares / self.weight) ** 0.5,
            "mae": self._sizes / self.weight,
        }


class _RateTally(_RegressionTally):
    """For counts, costs and rates. `d2` needs the baseline's deviance, so the scorer fills it in."""

    def __init__(self, family: Family) -> None:
        super().__init__(family)
        self._actual = self._predicted = 0.0
        # The area under the Lorenz curve is that of a ROC curve with the target's total in place of the positives.
        self._lorenz = AreaUnderCurve(_SCORES_HELD // 2)

    def add(self, rows: Scored) -> None:
        super().add(rows)
        actual, predicted = rows.weights * rows.targets, rows.predictions[:, 0]
        self._actual += float(actual.sum())
        self._predicted += float(rows.weights @ predicted)
        self._lorenz.add(predicted, actual, rows.weights)

    def metrics(self) -> Metrics:
        usual, area = super().metrics(), self._lorenz.value()
        return {
            "deviance": usual["deviance"],
            "d2": None,
            "balance": self._predicted / self._actual if self._actual else None,
            "gini": None if area is None else round(2 * area - 1, 12) + 0.0,
            **usual,
        }


class _ClassificationTally(_Tally):
    def __init__(self, family: Family, classes: int) -> None:
        super().__init__(family)
        self._curves = {k: AreaUnderCurve(_SCORES_HELD // classes) for k in range(1 if classes == 2 else 0, classes)}
        self._correct = 0.0

    def add(self, rows: Scored) -> None:
        super().add(rows)
        self._correct += float(rows.weights @ (rows.predictions.argmax(axis=1) == rows.targets))
        for label, curve in self._curves.items():
            positives = rows.weights * (rows.targets == label)
            curve.add(rows.predictions[:, label], positives, rows.weights - positives)

    def metrics(self) -> Metrics:
        """With more than two classes, `auc` is the mean over the classes, each against the rest."""
        areas = [area for curve in self._curves.values() if (area := curve.value()) is not None]
        auc = sum(areas) / len(areas) if areas else None
        return {"accuracy": self._correct / self.weight, "auc": auc, **super().metrics()}


class _GroupTally:
    """Rates are of the favourable label where that is known, and otherwise of each label in turn."""

    def __init__(self, roles: Roles) -> None:
        self._roles = roles
        self._labels = {k: label for k, label in enumerate(roles.classes) if roles.positive in (None, label)}
        self._selection: Selection | None = None
        self._lacks_a_column = False

    def add(self, rows: Scored) -> None:
        decisions = rows.predictions.argmax(axis=1)
        found = Selection.count(rows.sensitive, decisions, rows.targets, rows.weights, _CRITERIA, self._labels)
        self._selection = found if self._selection is None else self._selection + found
        self._lacks_a_column = len(rows.sensitive) < len(self._roles.sensitive)

    def ratios(self) -> Metrics:
        if self._selection is None or not self._selection.columns:
            return {}
        return {
            # The column that the data lacks might be the worst.
            name if self._roles.positive is not None else f"{name}[{label}]": (
                None if self._lacks_a_column else self._selection.ratio(criterion, k)
            )
            for name, criterion in zip(RATIOS, _CRITERIA, strict=True)
            for k, label in self._labels.items()
        }

    def table(self) -> dict[str, Any]:
        selection, positive = self._selection, self._roles.positive
        if selection is None or not selection.columns:
            return {}
        groups = [
            entry for k in self._labels for name in selection.columns for entry in self._entries(selection, k, name)
        ]
        return {"groups": groups} | ({} if positive is None else {"positive_label": positive})

    def _entries(self, selection: Selection, k: int, name: str) -> Iterator[dict[str, Any]]:
        """Each group of one column, and then its rows of unknown group."""
        rates, true_rates = (selection.by_group(criterion, k)[name] for criterion in _CRITERIA)
        sizes = dict(zip(rates, selection.rates[_CRITERIA[0], k][name].rows.tolist(), strict=True))
        for group, rows in (sizes | {None: selection.unknown[name]}).items():
            if rows:
                yield {
                    "column": name,
                    "label": self._labels[k],
                    "group": None if group is None else value_text(group, self._roles.sensitive[name]),
                    "rows": rows,
                    "selection_rate": rates.get(group),
                    "true_positive_rate": true_rates.get(group),
                    "too_small": rows < SMALL_GROUP,
                }
