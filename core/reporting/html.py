"""The report: one offline page, whose size depends on neither the data's nor the model's."""

import base64
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from itertools import islice
from pathlib import Path
from typing import Any

import jinja2
import yaml

from linfit import __version__
from linfit.evaluation.diagnostics import Diagnostics
from linfit.evaluation.metrics import OUTCOMES
from linfit.evaluation.run import Evaluation
from linfit.evaluation.stand_ins import stand_in_text
from linfit.model.model import Model
from linfit.models.base.errors import Note, counted
from linfit.progress import report_progress
from linfit.reporting.audit import feature_tables, group_tables, measure_text
from linfit.reporting.brief import decision_text, in_brief
from linfit.reporting.diagnostics import comparison_tables, diagnostic_plot
from linfit.reporting.explain import model_blocks
from linfit.reporting.plots import effect_plot
from linfit.reporting.scores import baseline_text, drift_block, metric_text, movement_blocks, segment_table
from linfit.reporting.summary import edits_table, training_summary
from linfit.text import TextTable, figure, printable

Scores = Mapping[str, Any]

_MAX_TERMS = 200
_MAX_TABLE_ROWS = 250
_MAX_TABLES = 24
_MAX_STAND_INS = 8
_MEANINGS = {
    "accuracy": "Share of the decisions that are right",
    "auc": "How well the probabilities rank the rows: 0.5 is chance, and 1 is perfect",
    "log_loss": "Error of the probabilities; lower is better",
    "precision": "Of the rows called {positive}, the share that are",
    "recall": "Of the rows that are {positive}, the share called so",
    "cost": "Cost of the wrong decisions, per row",
    "skill": "Share of the baseline's error that is removed; under 0 is worse than the baseline",
    "deviance": "The error that the model was fitted to; lower is better",
    "d2": "Share of the baseline's deviance that is removed",
    "balance": "Predicted total over actual total; 1 is right",
    "gini": "How well the predictions rank the rows; 0 is chance",
    "r2": "Share of the variance that is explained",
    "rmse": "Typical error, with large errors counting more",
    "mae": "Average size of the error",
    "pinball": "Error of the quantiles; lower is better",
    "coverage": "Share of the rows within the outer quantiles, or at or below a single one",
    "imbalanced_loss": "Squared error, with overestimates weighted; lower is better",
    "parity_ratio": "Lowest group's selection rate over the highest's; 1 is equal",
    "opportunity_ratio": "The same for the true positive rate",
}


@dataclass(frozen=True)
class Picture:
    svg: bytes
    description: str
    caption: str = ""

    @property
    def address(self) -> str:
        """As an image, an SVG can neither run a script nor load anything."""
        return f"data:image/svg+xml;base64,{base64.b64encode(self.svg).decode()}"


# A list of tables is laid out side by side.
Block = TextTable | Picture | str | list[TextTable]


def report_page(model: Model, path: Path, evaluation: Evaluation, diagnostics: Diagnostics) -> tuple[str, list[Note]]:
    """The page, and the warnings that it bears."""
    scores = evaluation.run(diagnostics.add)
    report_progress("Drawing")
    table = evaluation.data.table
    digest, (audits, notes), (terms, features) = table.digest(), diagnostics.audits(), diagnostics.stand_ins()
    notes = [*evaluation.notes(), *notes]
    is_training = digest == model.record.data_sha256
    fit_heading, fit_plot, fit_caption = diagnostic_plot(model, diagnostics, scores["rows"])
    sections: dict[str, Sequence[Block]] = {
        "Edits": list(_edits(model)),
        "The model": _tables(model),
        "Results": [_metrics_table(model, scores), *movement_blocks(scores), segment_table(scores)],
        "Decisions": list(_decisions(model, scores)),
        "Effects": [Picture(effect_plot(model, "svg")[0], "Each column's effect")],
        fit_heading: [Picture(fit_plot, "Plots of the fit", fit_caption)],
        "Actual against expected": comparison_tables(model.predictor, diagnostics),
        "Group rates": list(_audit(model, audits)),
        "Stand-ins": [
            *_term_stand_ins(terms, features),
            *islice(feature_tables(features, _MAX_STAND_INS), _MAX_TABLES),
        ],
        "Drift": [
            "None: this is the training data." if is_training else _untitled(drift_block(scores, _MAX_TABLE_ROWS))
        ],
        "Training": [*training_summary(model), *(note.text for note in model.record.notes if not model.record.edits)],
    }
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["printable"] = printable
    template = environment.from_string(files("linfit.reporting").joinpath("report.html").read_text("utf-8"))
    config = _stated(model.record.config or {})
    page = template.render(
        title=f"Model of {model.roles.target}{model.roles.per_exposure}",
        subtitle=f"{path.name} ({model.estimator}), on {counted(scores['rows'], 'row')} of {table.name}",
        brief={name: text for name, text in in_brief(model, scores, is_training, audits, terms, notes) if text},
        sections={name: kept for name, blocks in sections.items() if (kept := [_cut(own) for own in blocks if own])},
        config=config and yaml.safe_dump(config, sort_keys=False, allow_unicode=True, default_flow_style=None),
        facts=_facts(model, path, table.name, digest),
    )
    return page, notes


def _edits(model: Model) -> Iterator[Block]:
    if model.predictor.edited:
        yield "The edited table is not the optimum of any fit, and the figures from training do not apply to it."
        yield edits_table(model.record.edits)
        yield from (note.text for note in model.record.notes)


def _tables(model: Model) -> list[Block]:
    predictor = model.predictor
    tables_per_fit = len(model.roles.features) if model.predictor.form == "smoother" else len(predictor.pooled.outputs)
    groups = dict(islice(predictor.groups.items(), max((_MAX_TABLES - 1) // tables_per_fit - 1, 0)))
    shown = replace(model, predictor=replace(predictor, groups=groups))
    *blocks, notes = model_blocks(shown, _MAX_TABLES if predictor.form == "smoother" else _MAX_TERMS)
    cuts = []
    if more := len(predictor.groups) - len(groups):
        cuts.append(f"The tables of {counted(more, 'more group')} are not shown.")
    # An additive table comes with a headline, and with a second table of rules.
    limit = _MAX_TABLES * (3 if predictor.form == "additive" else 1)
    if len(blocks) > limit:
        cuts.append(f"Only the first {_MAX_TABLES} tables are shown.")
    advice = " ".join([*cuts, "linfit explain prints them all."]) if cuts else ""
    return [*map(_by_subheading, blocks[:limit]), advice, notes]


def _by_subheading(block: TextTable | str) -> Block:
    """A grouped table as one small table for each column, so that it fits a page."""
    if isinstance(block, str) or 0 not in block.subheadings or len(block.rows) > _MAX_TABLE_ROWS or block.title:
        return block
    starts = sorted(block.subheadings)
    parts = [
        TextTable("", [block.rows[start][0], *block.headings[1:]], block.rows[start + 1 : end], block.text_columns)
        for start, end in zip(starts, [*starts[1:], len(block.rows)], strict=True)
    ]
    return [*parts[:-1], replace(parts[-1], caption=block.caption)]


def _metrics_table(model: Model, scores: Scores) -> TextTable:
    sides = {"Model": scores["metrics"], "Baseline": scores["baseline"]}
    caption = baseline_text(scores)
    if weights := [name for name in (model.roles.weight, model.roles.exposure) if name]:
        caption += f" Rows are weighted by {' × '.join(weights)}."
    positive = scores.get("confusion", {}).get("positive")
    rows = [
        [
            name,
            _MEANINGS[name.partition("[")[0]].format(positive=positive),
            *(metric_text(own, name) if name in own else "" for own in sides.values()),
        ]
        for name in scores["metrics"]
    ]
    return TextTable("", ["Metric", "Meaning", *sides], rows, 2, caption)


def _decisions(model: Model, scores: Scores) -> Iterator[Block]:
    if not (counts := scores.get("confusion")):
        return
    yield decision_text(model, scores)
    positive, decision = counts["positive"], model.predictor.decision
    (negative,) = (label for label in model.roles.classes if label != positive)
    if decision and decision.costs:
        false_alarm, miss = map(figure, decision.costs)
        yield (
            f"That threshold costs least if wrongly calling a row {positive} costs {false_alarm}, "
            f"and wrongly calling it {negative} costs {miss}."
        )

    def row(name: str, *sizes: float) -> list[str]:
        return [name, *(f"{size:,.0f}" if size % 1 == 0 else figure(size) for size in (*sizes, sum(sizes)))]

    hits, false_alarms, misses, rest = (counts[name] for name in OUTCOMES)
    rows = [
        row(f"Truly {positive}", hits, misses),
        row(f"Truly {negative}", false_alarms, rest),
        row("All", hits + false_alarms, misses + rest),
    ]
    unit = f"Rows, weighted by {model.roles.weight}" if model.roles.weight else "Rows"
    yield TextTable("", [unit, f"Called {positive}", f"Called {negative}", "All"], rows)


def _audit(model: Model, audits: Sequence[Scores]) -> Iterator[Block]:
    if not audits:
        return
    yield (
        "A group's true positive rate is the share selected among its rows that truly have that class, and its false "
        "positive rate is the share selected among its other rows. Brackets hold 95% intervals."
        + (" Every row counts once here, whatever its weight." if model.roles.weight else "")
    )
    tables = [(audit, table) for audit in audits for table in group_tables(audit, is_wide=True)]
    for index, (audit, table) in enumerate(tables[:_MAX_TABLES]):
        if not index or audit is not tables[index - 1][0]:
            overall = measure_text(audit["overall"], "selection_rate")
            yield f"A row is selected when it is called {audit['positive']}. That is {overall} of all rows."
        yield table
    if len(tables) > _MAX_TABLES:
        yield f"These are the first {_MAX_TABLES} of {len(tables):,} tables. linfit audit prints them all."


def _term_stand_ins(terms: Sequence[Scores], features: Sequence[Scores]) -> Iterator[Block]:
    if terms:
        yield "A model can tell groups apart without being given them. These of its terms do so:"
        rows = [[entry["sensitive"], entry["term"], stand_in_text(entry)] for entry in terms]
        yield TextTable("", ["Stands in for", "Term", "Its rows"], rows, 3)
    elif features:
        yield "No single term over the other columns gives a group away. Several together still might."


def _facts(model: Model, path: Path, data: str, digest: str) -> dict[str, str]:
    record = model.record
    source = [record.config and record.config["data"]["path"], record.rows and counted(record.rows, "row")]
    facts = {
        "Model": str(path),
        "Model's SHA-256": path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest(),
        "Scored on": data,
        "Its SHA-256": digest,
        "Trained on": ", ".join(str(part) for part in source if part),
        "Training data's SHA-256": record.data_sha256,
        "Trained with": ", ".join(f"{name} {version}" for name, version in (record.versions or {}).items()),
        "Report by": f"linfit {__version__}",
    }
    return {name: fact for name, fact in facts.items() if fact}


def _untitled(block: TextTable | str) -> Block:
    return replace(block, title="") if isinstance(block, TextTable) else block


def _cut(block: Block) -> Block:
    if not isinstance(block, TextTable) or len(block.rows) <= _MAX_TABLE_ROWS:
        return block
    caption = f"The first {_MAX_TABLE_ROWS} of {len(block.rows):,} rows. {block.caption}"
    return replace(block, rows=block.rows[:_MAX_TABLE_ROWS], caption=caption)


def _stated(config: Mapping[str, Any]) -> dict[str, Any]:
    """Without the keys that were left empty. In `params` a null is a value."""
    nested = {k: _stated(v) if isinstance(v, Mapping) and k != "params" else v for k, v in config.items()}
    return {key: value for key, value in nested.items() if value not in (None, [], {})}
