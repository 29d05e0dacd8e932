"""A model's metrics beside its baseline's, from running sums that are weighted by the row weights."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any, Protocol

import numpy as np

from linfit.evaluation.auc import AreaUnderCurve
from linfit.evaluation.baselines import CONSTANT, Baseline, Predicted
from linfit.model.predictor import Predictor
from linfit.model.roles import Roles
from linfit.models.base.arrays import FloatArray, IntArray
from linfit.models.base.decisions import Decision, positive_of
from linfit.models.base.errors import DataError
from linfit.models.base.estimator import Estimator, Options
from linfit.models.base.families import SQUARED, Family
from linfit.models.base.frame import Column, Frame
from linfit.models.base.terms import value_text
from linfit.models.group_rates import MAX_NUMERIC_GROUPS, SMALL_GROUP, Criterion, SelectionRates

Metrics = dict[str, float | None]
# Weighted totals by name, each with one entry for each segment of the rows.
Sums = dict[str, FloatArray]

RATIOS = ("parity_ratio", "opportunity_ratio")
HIGHER_IS_BETTER = ("r2", "accuracy", "auc", "d2", "gini", "precision", "recall", "skill")
_CRITERIA: tuple[Criterion, ...] = ("demographic_parity", "equal_opportunity")  # as `RATIOS` names them
OUTCOMES = ("true_positive", "false_positive", "false_negative", "true_negative")

# Scores that the areas under the curve hold in memory, over all classes.
_SCORES_HELD = 2**19


class Decides(Protocol):
    """A decision, as a model or its config has it."""

    @property
    def costs(self) -> object: ...


def metric_names(estimator: Estimator, options: Options, decision: Decides | None) -> tuple[str, ...]:
    return names_of(options.family(), estimator.task == "classification", _has_groups(options), decision)


def names_of(family: Family, classifies: bool, groups: bool, decision: Decides | None) -> tuple[str, ...]:
    if not classifies:
        return (*family.metrics, *(() if family.point_prediction is None else ("r2", "rmse", "mae")), "skill")
    decided = ("precision", "recall", *(["cost"] if decision.costs else [])) if decision else ()
    return ("accuracy", "auc", *family.metrics, *decided, "skill", *(RATIOS if groups else ()))


def tuning_metric(estimator: Estimator, options: Options, tuned: Collection[str], decision: Decision | None) -> str:
    """The family's own metric, unless the candidates differ in it."""
    family = options.family()
    is_shared = not any(field.name in tuned for field in fields(family))
    return _main_metric(family if is_shared else SQUARED, _has_groups(options), decision)


def _main_metric(family: Family, by_decisions: bool, decision: Decision | None) -> str:
    if by_decisions:
        return "cost" if decision and decision.costs else "accuracy"
    return family.metrics[0] if family.metrics else "rmse"


def _has_groups(options: Options) -> bool:
    return bool(getattr(options, "sensitive_cols", None))


def check_limits_cover(roles: Roles, scores: Mapping[str, Any], required: Collection[str]) -> None:
    """A limit must not be met by a metric that leaves out what the limit is about."""
    measured = {name for name in required if scores["metrics"].get(name) is not None}
    compared = {entry["column"] for entry in scores.get("groups", ())}
    if {*required} & {*RATIOS} and (left_out := [name for name in roles.sensitive if name not in compared]):
        raise DataError(
            f"Sensitive column {left_out[0]!r} has more than {MAX_NUMERIC_GROUPS} distinct values, too many for "
            "groups, so a limit on a ratio would not cover it. Put them in bands, and train on those."
        )
    if not measured & {"skill", "d2"}:
        return
    against = scores["against"]
    if roles.baseline and against["kind"] == "constant":
        raise DataError(
            f"The data has no column {roles.baseline!r}, and a limit met against a constant would prove little. "
            "Add the column, or give --baseline."
        )
    if 2 * against["rows"] < scores["rows"]:
        raise DataError(
            f"The baseline has a value on only {against['rows']:,} of {scores['rows']:,} rows, and a limit against "
            "it needs half of them. Check the export, or leave out the other rows."
        )


@dataclass(frozen=True)
class Scored:
    """Some rows with their predictions."""

    targets: FloatArray  # values or rates, or positions among the classes
    weights: FloatArray
    model: Predicted
    baseline: Predicted | None  # None for the constant of a model that has none
    against: Mapping[str, Any]  # what the baseline is
    decision: Decision | None
    sensitive: Mapping[str, Column]


def scored_rows(predictor: Predictor, frame: Frame, baseline: Baseline | None = None) -> Scored:
    """`frame` holds `usable_rows`, with the columns of `baseline.formats`."""
    roles, baseline = predictor.roles, baseline or CONSTANT
    target = frame[roles.target]
    return Scored(
        targets=target.positions_in(roles.classes).astype(float) if roles.classes else target.values,
        weights=roles.weights(frame),
        model=Predicted.by(predictor, predictor.predict(frame)),
        baseline=baseline.predict(predictor, frame),
        against=baseline.description(predictor),
        decision=predictor.decision,
        sensitive={name: frame[name] for name in roles.sensitive if name in frame.columns},
    )


class Scorer:
    """With `segmented`, rows come with the numbers of their segments, and each segment gets metrics of its own.

    A segment's baseline has no `auc` or `gini`, which would take a second sort of all rows.
    """

    def __init__(self, roles: Roles, family: Family, segmented: bool = False) -> None:
        self._roles, self._family, self._is_segmented = roles, family, segmented
        self._sums: dict[str, Sums] = {"model": {}, "baseline": {}, "paired": {}}  # paired: the model, on its rows
        ranked = len(roles.classes) if len(roles.classes) > 2 else int(bool(roles.classes) or "gini" in family.metrics)
        self._curves = {
            side: [AreaUnderCurve(_SCORES_HELD // max(ranked, 2), segmented and side == "model") for _ in range(ranked)]
            for side in ("model", "baseline")
        }
        self._groups = _GroupTally(roles)
        self._against: Mapping[str, Any] = {}
        self._decision: Decision | None = None
        self._is_point = False  # the baseline gives one value where the model gives several quantiles
        self._origin = 0.0  # the target's spread is summed about one of its values, which avoids cancellation
        self.rows = 0

    def add(self, scored: Scored, segments: IntArray | None = None) -> None:
        if not len(scored.targets):
            return
        if not self.rows:
            self._origin, self._against, self._decision = scored.targets[0], scored.against, scored.decision
        self.rows += len(scored.targets)
        with np.errstate(over="ignore", invalid="ignore"):
            self._add(scored, segments)
        if scored.sensitive:
            self._groups.add(scored)

    def scores(self) -> dict[str, Any]:
        """`rows`, `metrics`, `baseline` and what that is: `against`. Other keys come with their features."""
        areas = {side: [curve.values() for curve in curves] for side, curves in self._curves.items()}
        metric = self._skill_metric()
        scores = self._part(slice(None), 0, areas, metric)
        scores["metrics"] |= self._groups.ratios()
        scores["against"] = {**self._against, "metric": metric, **scores["against"]}
        sums = self._sums["model"]
        if len(self._roles.classes) == 2 and sums:
            scores["confusion"] = {"positive": self._roles.classes[self._positive]}
            scores["confusion"] |= {name: float(sums[name].sum()) for name in OUTCOMES}
        if self._is_segmented:
            scores["by"] = [
                self._part(slice(k, k + 1), k + 1, areas, metric) for k in range(len(sums.get("weight", ())))
            ]
        return scores | self._groups.table()

    @property
    def _positive(self) -> int:
        return positive_of(self._decision)

    def _add(self, rows: Scored, segments: IntArray | None) -> None:
        def totals(measures: Mapping[str, np.ndarray], weights: FloatArray, counted: np.ndarray | None) -> Sums:
            if segments is None:
                size = len(weights) if counted is None else np.count_nonzero(counted)
                found = {name: weights @ values for name, values in measures.items()}
                return {
                    name: np.array([total]) for name, total in (found | {"rows": size, "weight": weights.sum()}).items()
                }
            sums: dict[str, np.ndarray] = {
                name: np.bincount(segments, weights * values) for name, values in measures.items()
            }
            sums["rows"], sums["weight"] = np.bincount(segments, counted), np.bincount(segments, weights)
            return sums

        shifted = rows.targets - self._origin
        spread = {} if self._roles.classes else {"shifted": shifted, "shifted_square": shifted * shifted}
        measures = self._measures(rows.targets, rows.model, self._family)
        paired = totals(measures | spread, rows.weights, None)
        self._record("model", paired, rows.targets, rows.model, rows.weights, segments)
        if (rival := rows.baseline) is None:
            return
        weights, known = rows.weights, rival.known
        if known is not None:
            weights = weights * known
            paired = totals(measures | spread, weights, known)
        shared = {name: paired[name] for name in spread}
        self._is_point = rival.values.shape[1] != rows.model.values.shape[1]
        own = self._measures(rows.targets, rival, SQUARED if self._is_point else self._family)
        if rows.against["kind"] != "constant":
            own |= self._impossible(rows.targets, rival, own)
        self._record("baseline", totals(own, weights, known) | shared, rows.targets, rival, weights, None)
        _accumulate(self._sums["paired"], paired)

    def _measures(self, targets: FloatArray, side: Predicted, family: Family) -> dict[str, np.ndarray]:
        """Each row's part in the metrics that follow from means."""
        measures = family.measures(targets, side.values)
        if side.decisions is not None:
            measures["accuracy"] = side.decisions == targets
            if side.values.shape[1] == 2:
                said, true = side.decisions == self._positive, targets == self._positive
                measures |= zip(OUTCOMES, (said & true, said & ~true, ~said & true, ~(said | true)), strict=True)
        elif family.point_prediction is not None:
            predicted = side.values[:, family.point_prediction]
            residuals = targets - predicted
            measures |= {"square": residuals * residuals, "mae": np.abs(residuals)}
            measures |= {"actual": targets, "predicted": predicted} if "balance" in family.metrics else {}
        return measures

    def _impossible(self, targets: FloatArray, side: Predicted, measures: Sums) -> Sums:
        """A baseline that rules out what then happens has an infinite loss, against which any model would shine."""
        if "log_loss" in measures:
            name, ruled_out = "log_loss", side.values[np.arange(len(targets)), targets.astype(np.intp)] == 0
        elif "deviance" in measures:
            name, ruled_out = "deviance", (side.values[:, 0] < 0) | ((side.values[:, 0] == 0) & (targets > 0))
        else:
            return {}
        return {name: np.where(ruled_out, np.inf, measures[name])} if ruled_out.any() else {}

    def _record(
        self, name: str, sums: Sums, targets: FloatArray, side: Predicted, weights: FloatArray, at: IntArray | None
    ) -> None:
        _accumulate(self._sums[name], sums)
        for k, curve in enumerate(self._curves[name], start=int(len(self._roles.classes) == 2)):
            if self._roles.classes:
                positives = weights * (targets == k)
                curve.add(side.values[:, k], positives, weights - positives, at)
            else:
                # The area under the Lorenz curve is that of a ROC curve with the target's total for the positives.
                curve.add(side.values[:, 0], weights * targets, weights, at)

    def _skill_metric(self) -> str:
        """The one that `tune` goes by, unless the baseline has no finite value of it."""
        metric = "mae" if self._is_point else _main_metric(self._family, bool(self._roles.sensitive), self._decision)
        if metric in ("log_loss", "deviance") and np.isinf(self._sums["baseline"].get(metric, 0.0)).any():
            return _main_metric(SQUARED, bool(self._roles.classes), self._decision)
        return metric

    def _part(self, at: slice, area: int, areas: Mapping[str, list[FloatArray]], metric: str) -> dict[str, Any]:
        totals = {side: {k: float(v[at].sum()) for k, v in sums.items()} for side, sums in self._sums.items()}
        found = {
            side: self._metrics(sums, [of[area] for of in areas.get(side, ()) if area < len(of)])
            if sums.get("weight")
            else {}
            for side, sums in totals.items()
        }
        metrics, baseline, paired = found.values()
        for name, loss in {"d2": "deviance", "skill": metric}.items():
            if metrics and (name in metrics or name == "skill"):
                metrics[name] = _share_removed(loss, paired, baseline)
                baseline |= {name: None if metrics[name] is None else 0.0} if baseline else {}
        against = {"rows": int(totals["paired"].get("rows", 0)), "model": paired.get(metric)}
        return {
            "rows": int(totals["model"].get("rows", 0)),
            "metrics": metrics,
            "baseline": baseline,
            "against": against,
        }

    def _metrics(self, sums: Mapping[str, float], areas: list[float]) -> Metrics:
        """With more than two classes, `auc` is the mean over the classes, each against the rest."""
        means: Metrics = {name: total / sums["weight"] for name, total in sums.items()}
        defined = [float(area) for area in areas if not math.isnan(area)]
        means["auc"] = area = sum(defined) / len(defined) if defined else None
        if "square" in sums:
            spread = sums["shifted_square"] - sums["shifted"] * (sums["shifted"] / sums["weight"])
            means["r2"] = 1 - sums["square"] / spread if spread > 1e-12 * sums["shifted_square"] else None
            means["rmse"] = (sums["square"] / sums["weight"]) ** 0.5
        if "actual" in sums:
            means |= {"d2": None, "balance": _ratio(sums["predicted"], sums["actual"])}
            means["gini"] = None if area is None else round(2 * area - 1, 12) + 0.0
        if decision := self._decision:
            hits, false_alarms, misses, _ = (sums[name] / sums["weight"] for name in OUTCOMES)
            means |= {"precision": _ratio(hits, hits + false_alarms), "recall": _ratio(hits, hits + misses)}
            means["cost"] = float(np.dot(decision.costs, [false_alarms, misses])) if decision.costs else None
        names = names_of(self._family, bool(self._roles.classes), False, decision)
        return {name: _finite(means[name]) for name in names if name in means}


def _accumulate(sums: Sums, more: Sums) -> None:
    for name, totals in more.items():
        earlier = sums.get(name, totals[:0])
        sums[name] = np.zeros(max(len(earlier), len(totals)))
        sums[name][: len(earlier)] += earlier
        sums[name][: len(totals)] += totals


def _share_removed(metric: str, model: Metrics, baseline: Metrics) -> float | None:
    own, other = model.get(metric), baseline.get(metric)
    if own is None or other is None:
        return None
    share = _ratio(1 - own, 1 - other) if metric == "accuracy" else _ratio(own, other)
    return None if share is None else _finite(1 - share)


def _ratio(above: float, below: float) -> float | None:
    return above / below if below else None


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


class _GroupTally:
    """Rates are of the favourable label where that is known, and otherwise of each label in turn."""

    def __init__(self, roles: Roles) -> None:
        self._roles = roles
        self._labels = {k: label for k, label in enumerate(roles.classes) if roles.positive in (None, label)}
        self._selection: SelectionRates | None = None
        self._lacks_a_column = False

    def add(self, rows: Scored) -> None:
        decisions = rows.model.decisions
        assert decisions is not None
        found = SelectionRates.count(rows.sensitive, decisions, rows.targets, rows.weights, _CRITERIA, self._labels)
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

    def _entries(self, selection: SelectionRates, k: int, name: str) -> Iterator[dict[str, Any]]:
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
