"""What can be refused from the data before any fit."""

from linfit.config.job import Job
from linfit.evaluation.names import RATIOS
from linfit.models.base.errors import DataError, Note
from linfit.models.base.frame import Frame
from linfit.models.design import Layout
from linfit.models.fairness import FairnessOptions
from linfit.training.dataset import Dataset
from linfit.training.fit import make_problem
from linfit.training.memory import require_room
from linfit.training.splits import make_splits
from linfit.training.validation import open_validation_table, read_held_out


def check_dataset(job: Job, dataset: Dataset) -> None:
    """The faults that a fit would not report itself."""
    roles, source = dataset.roles, dataset.source
    if roles.positive is None and job.config.require.keys() & RATIOS:
        raise job.error(
            ("require",),
            "limits a ratio, so it needs params.positive_target: the label of the favourable outcome. "
            "A ratio of refusals can pass where the ratio of approvals fails.",
        )
    for name in roles.sensitive:
        if all(source.map(lambda frame, name=name: bool(frame[name].missing().all()))):  # type: ignore[misc]
            raise DataError(f"Sensitive column {name!r} is empty, so nothing can be bounded by it. Check the export.")
    if isinstance(source, Frame) and job.estimator.form == "linear" and "categorical" in roles.features.values():
        layout = Layout(make_problem(source, roles, job.estimator, fill={}), intercept=True)
        require_room(source.rows, layout.dense_width, "Use fewer rows or text columns.", copies=1.5)


def check_job(job: Job, dataset: Dataset) -> list[Note]:
    """Raise all that training would raise before its first fit. Returns the notes on the data."""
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
