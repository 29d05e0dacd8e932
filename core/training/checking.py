"""All that can be checked of a job without fitting it, and how its columns were read."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from linfit.config.job import Job
from linfit.model.summary import columns_sheet
from linfit.models.errors import Note, listed
from linfit.models.fairness import FairnessOptions
from linfit.models.frame import Column, Frame, date_text
from linfit.sheets import Sheet, figure
from linfit.training.dataset import Dataset
from linfit.training.problems import make_problem
from linfit.training.run import check_dataset
from linfit.training.splits import make_splits
from linfit.training.validation import open_validation_table, read_held_out

_LABELS_SHOWN = 4
_LABEL_WIDTH = 20


def check_job(job: Job, dataset: Dataset) -> list[Note]:
    """Raise what training would raise before its first fit. Returns the notes on the data."""
    notes = list(dataset.notes)
    check_dataset(job, dataset)
    if job.estimator.numeric_only:
        make_problem(dataset.source, dataset.roles, job.estimator)
    if isinstance(job.options, FairnessOptions) and job.options.positive_target is None:
        for options in job.candidates:
            options.favourable(dataset.roles.classes)  # type: ignore[attr-defined]
    if (table := open_validation_table(job, dataset)) is not None:
        read_held_out(table, dataset, notes)
    elif job.config.validation and isinstance(dataset.source, Frame):
        make_splits(dataset.source, dataset.roles, job.config.validation, job.config.seed)
    return notes


def reading_sheet(dataset: Dataset, reasons: Mapping[str, str]) -> Sheet:
    """Every column of the table: its role, how it was read and its values, or the reason why it is not used."""
    # A range shows a misread at a glance. Data that is not in memory would need a pass for it.
    columns = dataset.source.columns if isinstance(dataset.source, Frame) else {}
    with_gaps = [name for name, column in columns.items() if column.gaps().any()]
    sheet = columns_sheet(dataset.formats, dataset.roles, with_gaps, shown=len(dataset.formats))
    rows = [[*row, _values(columns[row[0]]) if columns else ""] for row in sheet.rows]
    rows += [
        [name, "left out", "", reasons.get(name, "")] for name in dataset.table.names if name not in dataset.formats
    ]
    return replace(sheet, headings=[*sheet.headings, "Values"], rows=rows, text_columns=4)


def _values(column: Column) -> str:
    if column.kind == "label":
        counts = column.label_counts()
        labels = sorted(counts, key=lambda label: -counts[label])
        shortened = (label if len(label) <= _LABEL_WIDTH else f"{label[:_LABEL_WIDTH]}…" for label in labels)
        return listed(shortened, _LABELS_SHOWN)
    if column.gaps().all():
        return ""
    ends = dict.fromkeys([float(np.nanmin(column.values)), float(np.nanmax(column.values))])
    return " to ".join(date_text(end) if column.kind == "date" else figure(end, 6) for end in ends)
