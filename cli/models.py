"""linfit models"""

from typing import Annotated

import typer

from linfit.cli.arguments import estimator_names


def models(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="An estimator.", autocompletion=estimator_names)
    ] = None,
    schema: Annotated[bool, typer.Option("--schema", help="Print the JSON Schema of a config, for editors.")] = False,
) -> None:
    """List the estimators, or one estimator's options."""
    from linfit.cli.terminal import show, write_json
    from linfit.config.reference import estimators_table, options_tables
    from linfit.config.schema import config_schema
    from linfit.models.registry import NAMES, find_estimator

    estimators = [find_estimator(known) for known in ([name] if name is not None else NAMES)]
    if schema:
        write_json(config_schema(estimators))
    elif name is None:
        show(estimators_table(estimators), "`linfit models NAME` lists an estimator's options.")
    else:
        show(f"{estimators[0].name}: {estimators[0].summary}", *options_tables(estimators[0].options))
