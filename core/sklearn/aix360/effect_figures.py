"""A figure for each feature of a fitted rule model's additive part."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from linfit.model.effects import additive_terms, effect_of
from linfit.models.base.encoder import learn_features
from linfit.models.base.frame import Frame
from linfit.models.base.scores import Evaluator
from linfit.models.base.terms import Fill, Output
from linfit.reporting.figures import add_legend, drawing
from linfit.reporting.plots import draw_effect


def effect_figures(
    outputs: Sequence[Output], frame: Frame, fill: Fill, wanted: Sequence[str], y_label: str
) -> tuple[dict[str, Any], pd.Series]:
    """The figures of the `wanted` features that have an effect, and its variance over `frame`, largest first."""
    evaluator = Evaluator(frame, fill)
    by_output = [additive_terms(output) for output in outputs]
    terms = {name: [found.get(name, []) for found in by_output] for name in wanted}
    variances = pd.Series(
        {name: sum(evaluator.total(own).var() for own in lists) for name, lists in terms.items() if any(lists)},
        dtype=float,
    ).sort_values(ascending=False, kind="stable")
    kinds = {name: frame[name].kind for name in variances.index}
    figures = {}
    for feature in learn_features(frame, kinds).values():
        centred = [
            [replace(term, mean=term.coefficient * float(np.mean(evaluator.basis(term)))) for term in own]
            for own in terms[feature.name]
        ]
        effects = {out.name: effect_of(own, feature, fill) for out, own in zip(outputs, centred, strict=True)}
        with drawing([feature.name, *feature.levels, *effects, y_label]):
            figures[feature.name] = _figure(effects, y_label)
    return figures, variances


def _figure(effects: Mapping[str, Any], y_label: str) -> Any:
    # Made through pyplot, so that notebooks and `plt.show()` display it.
    from matplotlib import pyplot

    with pyplot.rc_context({"figure.max_open_warning": 0}):
        figure, axes = pyplot.subplots(figsize=(5.5, 3.5), layout="constrained")
    draw_effect(axes, list(effects.values()))
    is_sideways = next(iter(effects.values())).kind == "categorical"
    (axes.set_xlabel if is_sideways else axes.set_ylabel)(y_label)
    if len(effects) > 1:
        add_legend(figure, list(effects))
    return figure
