"""linfit check"""

from linfit.cli.arguments import ConfigArgument, ConfigSettings


def check(config: ConfigArgument, settings: ConfigSettings = None) -> None:
    """Check a config and its data without fitting, and show how each column was read."""
    from linfit.cli.terminal import progress, say_notes, show
    from linfit.config.job import load_job
    from linfit.models.base.errors import counted
    from linfit.reporting.summary import reading_table
    from linfit.training.dataset import load_dataset, open_training_table
    from linfit.training.run import check_destination, check_job, model_path

    job = load_job(config, settings or ())
    path = model_path(job, None)
    with progress():
        table = open_training_table(job)
        check_destination(job, path, table.paths, is_default=job.config.output is None)
        dataset = load_dataset(job, table)
        notes = check_job(job, dataset)
    say_notes(notes)
    rows = counted(dataset.source.rows, "row")
    show(reading_table(dataset, {}), f"Ready to train {job.estimator.name} on {rows} of {table.name}, into {path}.")
