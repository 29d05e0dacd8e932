"""A model file holds no value that its table does not show. Short hashes tell which others training saw."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import replace

from linfit.io.formats import ColumnFormat
from linfit.model.effects import additive_terms
from linfit.model.predictor import Predictor
from linfit.model.roles import GroupKey
from linfit.models.base.distribution import Distribution
from linfit.models.base.encoder import MAX_LISTED_LEVELS, Encoder, Feature
from linfit.models.base.terms import Fit


def level_hash(level: str, format: ColumnFormat) -> str:
    """The same for every spelling of the level."""
    return _hash(f"{format.name}\0{format.vocabulary.key(level)}")


def group_hash(key: GroupKey, by: Collection[str], formats: Mapping[str, ColumnFormat]) -> str:
    return _hash(
        " ".join("" if level is None else level_hash(level, formats[name]) for name, level in zip(by, key, strict=True))
    )


def _hash(text: str) -> str:
    return hashlib.blake2s(text.encode(errors="surrogatepass"), digest_size=5).hexdigest()


def with_shown_values_only(predictor: Predictor, rare: Mapping[str, Collection[str]]) -> Predictor:
    """`rare` has all the levels of each feature that lists only its most frequent."""
    formats, roles, used = dict(predictor.formats), predictor.roles, predictor.used
    # An additive table also lists the levels that have no term, if they are few.
    outputs = predictor.pooled.outputs if predictor.form == "additive" else ()
    tabled = {name for output in outputs for name in additive_terms(output)}

    def shown(feature: Feature) -> Feature:
        if feature.name not in used:
            return Feature(feature.name, feature.kind, feature.has_missing)
        if not feature.levels:
            return feature
        named = used[feature.name] | {predictor.fill.get(feature.name)}
        others = [level for level in rare.get(feature.name, feature.levels) if level not in named]
        # The table names a lone reference level, and calendar parts give nothing away.
        unnamed = len(set(rare.get(feature.name, feature.levels)) - used[feature.name])
        if feature.name in roles.calendar or unnamed <= (MAX_LISTED_LEVELS if feature.name in tabled else 1):
            return feature
        hidden = frozenset(level_hash(level, formats[feature.name]) for level in others)
        return replace(feature, levels=tuple(level for level in feature.levels if level in named), hidden=hidden)

    features = {name: shown(feature) for name, feature in predictor.encoder.features.items()}
    levels: dict[str, set[str]] = {name: set(feature.levels) for name, feature in features.items()}
    for position, name in enumerate(roles.by):
        levels.setdefault(name, set()).update(key[position] or "" for key in predictor.groups)
    for name in formats.keys() & levels.keys() - roles.sensitive.keys():
        if formats[name].levels:
            formats[name] = formats[name].listing(levels[name])
    fill = {name: value for name, value in predictor.fill.items() if name in used}

    def screened(fit: Fit) -> Fit:
        kept = {name: _of_levels(found, features[name]) for name, found in fit.distributions.items() if name in used}
        return replace(fit, distributions=kept)

    groups = {key: screened(fit) if fit.distributions else fit for key, fit in predictor.groups.items()}
    pooled = screened(predictor.pooled)
    return replace(predictor, encoder=Encoder(features, fill), formats=formats, pooled=pooled, groups=groups)


def _of_levels(distribution: Distribution, feature: Feature) -> Distribution:
    """With the levels that `feature` does not list counted among the others."""
    if not distribution.levels:
        return distribution
    rest = dict(distribution.levels)
    levels = {level: rest.pop(level) for level in feature.levels if level in rest}
    return replace(distribution, levels=levels, other=distribution.other + sum(rest.values()))
