"""A training run, how its data was read, and any later edits, as tables for people."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from linfit.config.keys import Limit
from linfit.io.formats import ColumnFormat
from linfit.model.model import Model
from linfit.model.roles import Roles
from linfit.models.base.dates import date_text
from linfit.models.base.errors import counted, listed
from linfit.models.base.frame import Column, Frame
from linfit.reporting.scores import baseline_text, metrics_table, rate_tables
from linfit.text import TextTable, figure
from linfit.training.dataset import TableDataset

_COLUMNS_SHOWN = 40
_LEVELS_SHOWN = 4
_LEVEL_WIDTH = 20


def training_summary(
    model: Model,
    fit_seconds: float | None = None,
    formats: Mapping[str, ColumnFormat] | None = None,
    verbose: bool = True,
) -> list[TextTable | str]:
    """`formats` are those of the training data. The model's own list too few of the levels to count them by."""
    record, predictor = model.record, model.predictor
    scored = {name: found for name, found in [("Held out", record.validation), ("Training", record.train)] if found}
    blocks: list[TextTable | str] = [
        _headline(model, fit_seconds),
        _scores_table(model, scored, verbose) if scored else "",
        *rate_tables(scored if verbose else dict(list(scored.items())[:1])),
        _tuning_table(record.tuning, record.limits) if record.tuning else "",
    ]
    if verbose:
        with_missing = [name for name, feature in predictor.encoder.features.items() if feature.has_missing]
        read_as = {name: formats[name] if formats else replace(f, levels=()) for name, f in predictor.formats.items()}
        path = _path_table(predictor.pooled.path) if predictor.pooled.path else ""
        blocks += [columns_table(read_as, model.roles, with_missing), path, _solver_text(model)]
    return [block for block in (*blocks, _limits_text(model)) if block]


def _headline(model: Model, fit_seconds: float | None) -> str:
    record, roles = model.record, model.roles
    line = f"{model.estimator} of {roles.target}{roles.per_exposure}"
    if record.rows:
        line += f" on {counted(record.rows, 'row')}"
    line += "" if fit_seconds is None else f", fitted in {figure(fit_seconds, 2)} s"
    if roles.by:
        line += f"\nBy {listed(roles.by)}: {counted(len(model.predictor.groups), 'model')}, and the pooled one."
    if decision := model.predictor.decision:
        label, threshold = roles.classes[decision.positive], figure(decision.threshold)
        line += (
            f"\nIt predicts {label} from a probability of {threshold}{', which costs least' * bool(decision.costs)}."
        )
    return line


def _scores_table(model: Model, scored: Mapping[str, Mapping[str, Any]], verbose: bool) -> TextTable:
    validation, first = model.record.validation, next(iter(scored.values()))
    caption = baseline_text(first)
    if model.record.tuning:
        caption += " The held-out figures were used to choose the parameters, so they are optimistic."
    table = metrics_table(scored, caption)
    if not validation:
        advice = "Training rows flatter a model. For held-out figures, add validation: {folds: 5}."
        return replace(table, caption=f"{caption}\n{advice}")
    # The last column is the baseline on the training rows.
    headings, *rows = (cells if verbose else cells[:4] for cells in (table.headings, *table.rows))
    title = f"On {counted(validation['rows'], 'held-out row')}: {validation['method']}"
    return replace(table, title=title, headings=headings, rows=rows)


def _solver_text(model: Model) -> str:
    lines = []
    if model.objective is not None:
        bound = "best found" if model.gap is None else f"certified optimum, gap {model.gap:.1e}"
        lines.append(f"Objective {figure(model.objective, 8)} ({bound})")
    elif model.predictor.has_whole_points and not model.predictor.edited:
        lines.append("The model is the table rounded to whole points, so it has no certificate.")
    if rows := model.predictor.calibration_rows:
        lines.append(f"The quantiles are calibrated on {counted(rows, 'held-out row')}.")
    return "\n".join(lines)


def columns_table(
    formats: Mapping[str, ColumnFormat], roles: Roles, with_missing: Sequence[str], shown: int = _COLUMNS_SHOWN
) -> TextTable:
    """How each column was read."""
    uses = {
        "target": [roles.target],
        "feature": roles.features,
        "weight": [roles.weight],
        "exposure": [roles.exposure],
        "by": roles.by,
        "sensitive": roles.sensitive,
        "time": [roles.time],
        "group": [roles.group],
        "baseline": [roles.baseline],
        "cluster": [roles.cluster],
    }

    def row(name: str, found: ColumnFormat) -> list[str]:
        reading = counted(len(found.levels), "level") if found.levels else found.kind
        reading += "".join(f", {detail}" for detail in found.details())
        if name in with_missing:
            reading += ", with missing values"
        if roles.exposure and name == roles.target:
            reading += f", per unit of {roles.exposure}"
        parts = [part for column, part in roles.calendar.values() if column == name]
        if parts:
            reading += f", and its {listed(parts)}"
        return [name, ", ".join(use for use, names in uses.items() if name in names), reading]

    names = sorted(formats, key=lambda name: name != roles.target)
    rest = len(names) - shown
    caption = f"{counted(rest, 'more column')}: `linfit check` lists all." if rest > 0 else ""
    rows = [row(name, formats[name]) for name in names[:shown]]
    return TextTable("", ["Column", "Role", "Read as"], rows, text_columns=3, caption=caption)


def _tuning_table(tuning: Mapping[str, Any], limits: Mapping[str, Any]) -> TextTable:
    candidates = tuning["candidates"]
    ratios = [name for name in candidates[tuning["chosen"]]["metrics"] if "_ratio" in name]
    metrics = list(dict.fromkeys([tuning["metric"], *ratios, *limits]))

    def row(index: int, candidate: Mapping[str, Any]) -> list[str]:
        verdict = "no fit" if "error" in candidate else "" if candidate["meets_require"] else "misses require"
        if index == tuning["chosen"] and not verdict:
            verdict = "chosen"
        values = [_cell(value) for value in candidate["params"].values()]
        return [*values, *(figure(candidate["metrics"].get(name)) for name in metrics), verdict]

    params = list(candidates[0]["params"])
    rows = [row(*entry) for entry in enumerate(candidates)]
    return TextTable(f"Tuning, by held-out {tuning['metric']}", [*params, *metrics, ""], rows, len(params))


def _path_table(path: Sequence[Mapping[str, Any]]) -> TextTable:
    caption = "These cross-validated figures were used to choose the table. For another size, copy its row to params."
    rows = [[("chosen" if v else "") if isinstance(v, bool) else _cell(v) for v in step.values()] for step in path]
    headings = ["" if isinstance(value, bool) else name for name, value in path[0].items()]
    return TextTable("Accuracy against table size", headings, rows, 0, caption)


def _cell(value: Any) -> str:
    if isinstance(value, bool) or value is None:
        return {True: "true", False: "false", None: "null"}[value]
    return figure(value) if isinstance(value, float) else str(value)


def _limits_text(model: Model) -> str:
    metrics = model.record.metrics
    limits = {name: Limit(**bounds) for name, bounds in model.record.limits.items()}
    return "\n".join(
        f"{name} is {figure(metrics.get(name))}, which {'meets' if limit.admits(metrics.get(name)) else 'misses'} "
        f"your limit of {limit}."
        for name, limit in limits.items()
    )


def edits_table(edits: Sequence[Sequence[str]]) -> TextTable:
    return TextTable("", ["Term", "Was", "Now"], edits)


def reading_table(dataset: TableDataset, reasons: Mapping[str, str]) -> TextTable:
    """Every column of the table: its role, how it was read and its values, or the reason why it is not used."""
    # A range shows a misread at a glance. Data that is not in memory would need a pass for it.
    columns = dataset.source.columns if isinstance(dataset.source, Frame) else {}
    with_missing = [name for name, column in columns.items() if column.missing().any()]
    table = columns_table(dataset.formats, dataset.roles, with_missing, shown=len(dataset.formats))
    rows = [[*row, _values(columns[row[0]]) if columns else ""] for row in table.rows]
    rows += [
        [name, "left out", "", reasons.get(name, "")] for name in dataset.table.names if name not in dataset.formats
    ]
    return replace(table, headings=[*table.headings, "Values"], rows=rows, text_columns=4)


def _values(column: Column) -> str:
    if column.kind == "categorical":
        counts = column.level_counts()
        levels = sorted(counts, key=lambda level: -counts[level])
        shortened = (level if len(level) <= _LEVEL_WIDTH else f"{level[:_LEVEL_WIDTH]}…" for level in levels)
        return listed(shortened, _LEVELS_SHOWN)
    if column.missing().all():
        return ""
    ends = dict.fromkeys([float(np.nanmin(column.values)), float(np.nanmax(column.values))])
    return " to ".join(date_text(end) if column.kind == "date" else figure(end, 6) for end in ends)
