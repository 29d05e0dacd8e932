"""The report: one offline page, whose size depends on neither the data's nor the model's."""

import base64
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from importlib.resources import files
from itertools import islice
from typing import Any

import jinja2
import yaml

from linfit import __version__
from linfit.evaluation.run import Evaluation
from linfit.model.model import Model
from linfit.model.new_data import NewData
from linfit.models.base.errors import counted
from linfit.progress import report_progress
from linfit.reporting.diagnostics import RowSample, diagnostic_plot
from linfit.reporting.explain import model_blocks
from linfit.reporting.plots import effect_plot
from linfit.reporting.scores import evaluation_table, rate_tables
from linfit.reporting.summary import training_summary
from linfit.text import TextTable, printable

_MAX_TERMS = 200
_MAX_TABLE_ROWS = 250
_MAX_TABLES = 24


@dataclass(frozen=True)
class Picture:
    svg: bytes
    description: str
    caption: str = ""

    @property
    def address(self) -> str:
        """As an image, an SVG can neither run a script nor load anything."""
        return f"data:image/svg+xml;base64,{base64.b64encode(self.svg).decode()}"


Block = TextTable | Picture | str


def report_page(model: Model, evaluation: Evaluation) -> str:
    sample, data = RowSample(), evaluation.data
    scores = evaluation.run(lambda _, scored: sample.add(scored))
    report_progress("Drawing")
    fit_plot, fit_caption = diagnostic_plot(model, sample, scores["rows"])
    digest = data.table.digest()
    sections: dict[str, list[Block]] = {
        "Results": list(_results(model, data, scores, digest)),
        "Calibration" if model.roles.classes else "Residuals": [Picture(fit_plot, "Plots of the fit", fit_caption)],
        "Group rates": [*rate_tables({"This data": scores})],
        "The model": _tables(model),
        "Effects": [Picture(effect_plot(model, "svg")[0], "Each feature's effect")],
        "Training": [*training_summary(model), *(note.text for note in model.record.notes)],
    }
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["printable"] = printable
    template = environment.from_string(files("linfit.reporting").joinpath("report.html").read_text("utf-8"))
    config = _stated(model.record.config or {})
    return template.render(
        title=f"{model.estimator} of {model.roles.target}",
        facts=_facts(model, data, scores["rows"], digest),
        sections={name: [_cut(block) for block in blocks if block] for name, blocks in sections.items() if blocks},
        config=config and yaml.safe_dump(config, sort_keys=False, allow_unicode=True, default_flow_style=None),
    )


def _facts(model: Model, data: NewData, rows: int, digest: str) -> dict[str, str]:
    record = model.record
    source = [record.config and record.config["data"]["path"], record.rows and counted(record.rows, "row")]
    facts = {
        "Scored on": f"{data.table.name}, {counted(rows, 'row')}",
        "Its SHA-256": digest,
        "Trained on": ", ".join(str(part) for part in source if part),
        "Training data's SHA-256": record.data_sha256,
        "Trained with": ", ".join(f"{name} {version}" for name, version in (record.versions or {}).items()),
        "Report by": f"linfit {__version__}",
    }
    return {name: fact for name, fact in facts.items() if fact}


def _results(model: Model, data: NewData, scores: Mapping[str, Any], digest: str) -> Iterator[Block]:
    if digest == model.record.data_sha256:
        yield "This is the training data, so expect worse on new rows."
    yield evaluation_table(scores)
    yield from (note.text for note in data.notes())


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
    return [*blocks[:limit], " ".join([*cuts, "linfit explain prints them all."]) if cuts else "", notes]


def _cut(block: Block) -> Block:
    if not isinstance(block, TextTable) or len(block.rows) <= _MAX_TABLE_ROWS:
        return block
    caption = f"The first {_MAX_TABLE_ROWS} of {len(block.rows):,} rows. {block.caption}"
    return replace(block, rows=block.rows[:_MAX_TABLE_ROWS], caption=caption)


def _stated(config: Mapping[str, Any]) -> dict[str, Any]:
    """Without the keys that were left empty. In `params` a null is a value."""
    nested = {k: _stated(v) if isinstance(v, Mapping) and k != "params" else v for k, v in config.items()}
    return {key: value for key, value in nested.items() if value not in (None, [], {})}
