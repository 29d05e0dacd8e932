"""From rows and roles to the problem that an estimator fits."""

from linfit.model.roles import Roles
from linfit.models.estimator import Estimator
from linfit.models.features import learn_features, learn_fill
from linfit.models.frame import Frame, Source
from linfit.models.problem import Feature, Problem
from linfit.models.terms import Fill


def make_problem(
    source: Source,
    roles: Roles,
    estimator: Estimator,
    standardize: bool = False,
    seed: int = 0,
    fill: Fill | None = None,
) -> Problem:
    """Everything in the problem is learned from these rows alone, but for a `fill` that is handed in."""
    kinds = {**roles.features, **roles.sensitive}
    if isinstance(source, Frame) and source.matrix is not None:
        learned = {name: Feature(name, "number") for name in kinds}
    else:
        learned = {feature.name: feature for feature in learn_features(source, kinds)}
    features = tuple(learned[name] for name in roles.features)
    return Problem(
        source=source,
        features=features,
        target=roles.target,
        weight=roles.weight,
        classes=roles.classes,
        sensitive=tuple(learned[name] for name in roles.sensitive),
        fill=learn_fill(source, features, estimator) if fill is None else fill,
        standardize=standardize,
        seed=seed,
    )
