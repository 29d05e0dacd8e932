"""linfit evaluate"""

from typing import TYPE_CHECKING, Annotated

import typer

from linfit.cli.arguments import DataArgument, JsonFlag, ModelArgument, ReadSettings, names_in

if TYPE_CHECKING:
    from linfit.config.keys import Limit

BaselineOption = Annotated[
    str | None,
    typer.Option("--baseline", metavar="COL_OR_MODEL", help="What to beat: a column of DATA, or a model file."),
]
ByOption = Annotated[
    list[str] | None, typer.Option("--by", metavar="A,B", help="Also give the metrics for each group of these columns.")
]


def evaluate(
    model: ModelArgument,
    data: DataArgument,
    baseline: BaselineOption = None,
    by: ByOption = None,
    require: Annotated[
        list[str] | None,
        typer.Option(
            "--require", metavar="METRIC.min=X", help="A limit, as in skill.min=0; a miss is exit 5. Repeatable."
        ),
    ] = None,
    as_json: JsonFlag = False,
    settings: ReadSettings = None,
) -> None:
    """Print a model's metrics beside a baseline's, and how far the data has drifted since training."""
    from linfit.cli.terminal import even_if_unread, progress, say_notes, show, write_json
    from linfit.config.keys import missed_limits
    from linfit.config.loading import read_settings
    from linfit.evaluation.metrics import check_limits_cover
    from linfit.evaluation.run import Evaluation, check_requirable, requirable
    from linfit.model.storage import load
    from linfit.models.base.errors import RequirementError, counted
    from linfit.models.base.threads import own_threads
    from linfit.reporting.scores import evaluation_blocks

    read, limits = read_settings(settings or ()), _limits(require or [])
    trained = load(model)
    check_requirable(trained.predictor, list(limits))
    with progress(), own_threads():
        evaluation = Evaluation(trained.predictor, data, read, baseline, names_in(by), bool(limits.keys() - {"drift"}))
        scores = evaluation.run()
    say_notes(evaluation.notes())
    if not (missed := missed_limits(limits, requirable(scores))):
        check_limits_cover(trained.roles, scores, limits)
    rows = f"{counted(scores['rows'], 'row')} of {evaluation.data.table.name}"
    with even_if_unread():  # or a reader that has gone away would turn a miss into a pass
        if as_json:
            write_json(scores | ({"missed": missed} if limits else {}))
        else:
            met = "\n".join(f"{name} meets your limit of {limit}." for name, limit in limits.items() if not missed)
            show(f"{trained.estimator} of {trained.roles.target} on {rows}", *evaluation_blocks(scores), met)
    if missed:
        raise RequirementError(f"A limit is missed. On {rows}, {'; '.join(missed)}.")


def _limits(given: list[str]) -> "dict[str, Limit]":
    import re

    from linfit.config.keys import Limit
    from linfit.models.base.errors import ConfigError
    from linfit.models.base.options import Untyped, build

    bounds: dict[str, dict[str, Untyped]] = {}
    for text in (part for option in given for part in re.split(r",(?=\s*[a-z])", option)):
        if not (match := re.fullmatch(r"\s*(\w+)\.(min|max)\s*=(.+)", text)):
            raise ConfigError(f"--require {text} is not of the form METRIC.min=X or METRIC.max=X, as in skill.min=0.")
        if match[2] in bounds.setdefault(match[1], {}):
            raise ConfigError(f"--require {match[1]}.{match[2]} is given twice. Keep one.")
        bounds[match[1]][match[2]] = Untyped(match[3].strip())
    return {name: build(Limit, own, (f"--require {name}",)) for name, own in bounds.items()}
