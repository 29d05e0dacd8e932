"""linfit evaluate"""

from linfit.cli.arguments import DataArgument, JsonFlag, ModelArgument, ReadSettings


def evaluate(
    model: ModelArgument, data: DataArgument, as_json: JsonFlag = False, settings: ReadSettings = None
) -> None:
    """Print a model's metrics on data that has the target, beside a constant baseline."""
    from linfit.cli.terminal import progress, say_notes, show, write_json
    from linfit.config.loading import read_settings
    from linfit.evaluation.metrics import score_data
    from linfit.model.new_data import NewData
    from linfit.model.storage import load
    from linfit.models.base.errors import counted
    from linfit.models.base.threads import own_threads
    from linfit.reporting.summary import evaluation_table, rate_tables

    read = read_settings(settings or ())
    trained = load(model)
    with progress(), own_threads():
        new_data = NewData(trained.predictor, data, read, scored=True)
        scores = score_data(trained, new_data)
    say_notes(new_data.notes())
    if as_json:
        write_json(scores)
        return
    headline = (
        f"{trained.estimator} of {trained.roles.target} on {counted(scores['rows'], 'row')} of {new_data.table.name}"
    )
    show(headline, evaluation_table(scores), *rate_tables({"Model": scores}))
