"""A training run or an evaluation as tables for people."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from linfit.config.keys import Limit
from linfit.io.formats import ColumnFormat
from linfit.model.model import Model
from linfit.model.roles import Roles
from linfit.models.base.errors import counted, listed
from linfit.models.base.frame import Column, Frame, date_text
from linfit.models.group_rates import SMALL_GROUP
from linfit.text import TextTable, figure, percent
from linfit.training.dataset import TableDataset

Scores = Mapping[str, Any]

_COLUMNS_SHOWN = 40
_LEVELS_SHOWN = 4
_LEVEL_WIDTH = 20


def training_summary(
    model: Model, fit_seconds: float | None = None, formats: Mapping[str, ColumnFormat] | None = None
) -> list[TextTable | str]:
    """`formats` are those of the training data. The model's own list too few of the levels to count them by."""
    record, predictor = model.record, model.predictor
    scored = {{"train": "Training", "validation": "Validation"}[name]: found for name, found in record.scores.items()}
    with_missing = [name for name, feature in predictor.encoder.features.items() if feature.has_missing]
    read_as = {name: formats[name] if formats else replace(own, levels=()) for name, own in predictor.formats.items()}
    return [
        _headline(model, fit_seconds),
        columns_table(read_as, model.roles, with_missing),
        *([_tuning_table(record.tuning, record.limits)] if record.tuning else []),
        *([_path_table(predictor.pooled.path)] if predictor.pooled.path else []),
        *([_metrics_table(scored, _validation_caption(model))] if scored else []),
        *rate_tables(scored),
        _limits_text(model),
    ]


def _headline(model: Model, fit_seconds: float | None) -> str:
    record, roles = model.record, model.roles
    lines = [f"{model.estimator} of {roles.target}" + (f" on {counted(record.rows, 'row')}" if record.rows else "")]
    if fit_seconds is not None:
        lines[0] += f", fitted in {figure(fit_seconds, 2)} s"
    if model.predictor.calibration_rows:
        lines.append(f"{model.predictor.calibration_rows:,} of the rows were set aside for calibration.")
    if roles.by:
        lines.append(f"By {listed(roles.by)}: {counted(len(model.predictor.groups), 'model')}, and the pooled one.")
    if model.objective is not None:
        bound = "best found" if model.gap is None else f"certified optimum, gap {model.gap:.1e}"
        lines.append(f"Objective {figure(model.objective, 8)} ({bound})")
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
        "cluster": [roles.cluster],
    }

    def row(name: str, found: ColumnFormat) -> list[str]:
        reading = counted(len(found.levels), "level") if found.levels else found.kind
        reading += "".join(f", {detail}" for detail in found.details())
        reading += ", with missing values" * (name in with_missing)
        parts = [part for column, part in roles.calendar.values() if column == name]
        reading += f", and its {listed(parts)}" * bool(parts)
        return [name, ", ".join(use for use, names in uses.items() if name in names), reading]

    names = sorted(formats, key=lambda name: name != roles.target)
    rest = len(names) - shown
    caption = f"{counted(rest, 'more column')}: `linfit check` lists all." if rest > 0 else ""
    rows = [row(name, formats[name]) for name in names[:shown]]
    return TextTable("", ["Column", "Role", "Read as"], rows, text_columns=3, caption=caption)


def evaluation_table(scores: Scores) -> TextTable:
    return _metrics_table({"Model": scores}, "The baseline predicts one constant, learned in training.")


def _metrics_table(scored: Mapping[str, Scores], caption: str) -> TextTable:
    """Each set of rows' metrics, beside those of the best constant prediction."""
    first = next(iter(scored.values()))
    label = f" ({first['positive_label']})" if "positive_label" in first else ""
    rows = [
        [
            name + label * name.endswith("_ratio"),
            *(figure(scores[side].get(name)) for scores in scored.values() for side in ("metrics", "baseline")),
        ]
        for name in first["metrics"]
    ]
    return TextTable("", ["Metric", *(head for name in scored for head in (name, "Baseline"))], rows, caption=caption)


def _validation_caption(model: Model) -> str:
    caption, validation = "The baseline predicts one constant.", model.record.validation
    if validation:
        caption += f" Validation: {validation['method']} ({counted(validation['rows'], 'row')})."
    if model.record.tuning:
        caption += " These validation figures were used to choose the parameters, so they are optimistic."
    return caption


def rate_tables(scored: Mapping[str, Scores]) -> list[TextTable]:
    def row(group: Mapping[str, Any]) -> list[str]:
        name = "(unknown)" if group["group"] is None else group["group"] + " (too small)" * group["too_small"]
        rates = [percent(group["selection_rate"]), percent(group["true_positive_rate"])]
        return [group["column"], name, group["label"], f"{group['rows']:,}", *rates]

    tables = []
    for name, scores in scored.items():
        if groups := scores.get("groups"):
            headings = ["Column", "Group", "Class", "Rows", "Selection rate", "True positive rate"]
            caption = f"Groups under {SMALL_GROUP} rows are too small to rely on, but count in the ratios."
            caption *= any(group["too_small"] for group in groups)
            tables.append(TextTable(f"Group rates: {name.lower()}", headings, list(map(row, groups)), 3, caption))
    return tables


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
