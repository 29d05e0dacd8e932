"""linfit audit"""

from typing import Annotated

import typer

from linfit.cli.arguments import DataArgument, JsonFlag, ReadSettings, names_in

BandsOption = Annotated[
    list[str] | None,
    typer.Option("--bands", metavar="COL=25,40,65", help="Group a numeric sensitive column into bands. Repeatable."),
]


def audit(
    data: DataArgument,
    decision: Annotated[str, typer.Option("--decision", metavar="COL", help="The column of decisions.")],
    positive: Annotated[str, typer.Option("--positive", metavar="LABEL", help="The favourable decision.")],
    sensitive: Annotated[list[str], typer.Option("--sensitive", metavar="A,B", help="The columns that make groups.")],
    outcome: Annotated[
        str | None, typer.Option("--outcome", metavar="COL", help="What truly happened, for error rates.")
    ] = None,
    outcome_positive: Annotated[
        str | None,
        typer.Option("--outcome-positive", metavar="LABEL", help="The favourable outcome, if its labels differ."),
    ] = None,
    bands: BandsOption = None,
    features: Annotated[
        list[str] | None,
        typer.Option("--features", metavar="A,B", help="Also measure how well each of these predicts the groups."),
    ] = None,
    as_json: JsonFlag = False,
    settings: ReadSettings = None,
) -> None:
    """Print each group's rates and ratios, with 95% intervals, for decisions made by any system."""
    from linfit.cli.terminal import progress, say_notes, show, write_json
    from linfit.config.loading import read_settings
    from linfit.evaluation.audit import Question, audit_decisions, read_decisions
    from linfit.evaluation.segments import parse_bands
    from linfit.reporting.audit import audit_summary

    question = Question(decision, positive, names_in(sensitive), outcome, outcome_positive)
    read, cuts = read_settings(settings or ()), parse_bands(bands or ())
    with progress():
        found, notes = audit_decisions(read_decisions(data, question, read, cuts, names_in(features)))
    say_notes(notes)
    if as_json:
        write_json(found | {"warnings": [note.text for note in notes if note.warning]})
    else:
        show(*audit_summary(found))
