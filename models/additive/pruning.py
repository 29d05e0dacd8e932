"""Backward elimination of the table's lines: the one with the least z² goes, and the others make up for it."""

from collections.abc import Sequence

import numpy as np

from linfit.models.additive.effects import Bands, Effect, Groups, Lines, is_interaction
from linfit.models.additive.posterior import Posterior, inverse
from linfit.models.base.arrays import BoolArray, FloatArray, IntArray
from linfit.models.base.encoder import MAX_LISTED_LEVELS
from linfit.models.solvers.qp import minimize_quadratic
from linfit.models.solvers.solution import Penalty

# The z² that a line must reach. It is low because the prior has already shrunk the noise out of the contrast.
_LINE_PRICE = 0.25
# With many rows everything is significant, so a line must also be this share of all that the table explains.
_LINE_SHARE = 1e-4
# A column that is both under this share and short of this z² adds nothing.
_COLUMN_SHARE, _COLUMN_PRICE = 1.5e-3, 5.0
# The log Bayes factor under which an effect is taken to be absent.
_REFUTED = -2.0
# A column of many levels fills the page with names, so it stays only with this much evidence for it.
_WIDE_SUPPORTED = 2.0
# A piece under this share of the length of each neighbour is a jag, whose knots cost this much more.
_SHORT_PIECE, _CROWDED_PRICE = 0.3, 2.0
# A step stands for many small ones, which the prior would resist. So bands are compared under this share of it.
_BANDS_PRIOR_SHARE = 0.03
# A contrast with under this share of its variance left is already zero, as a curve's last knot is.
_SETTLED = 1e-9
# Noise passes for a table with a chance under e to minus this. The bound is loose: in simulations it is about 1%.
_NOISE_LOG_ODDS = 2.0
# A fit that explains this χ² for each coefficient needs no such test.
_PLAINLY_REAL = 5.0
# Where rows come in groups, a line costs this much more for each multiple by which its variance is understated.
_GROUPED_PRICE = 3.0


def pruned(fit: Posterior, rule_price: float, max_rules: int) -> list[Effect]:
    """The effects with only the lines that are worth their price, and no more than each may have."""
    effects = fit.effects
    if not effects:
        return []
    coef, covariance = _bounded_mode(fit), _comparing_covariance(fit)
    contrasts = [effect.contrasts(coef[place]) for effect, place in zip(effects, fit.places, strict=True)]

    def contrasted(values: FloatArray) -> FloatArray:
        return np.concatenate([matrix @ values[place] for matrix, place in zip(contrasts, fit.places, strict=True)])

    counts = [len(matrix) for matrix in contrasts]
    line_price = max(_LINE_PRICE, _LINE_SHARE * fit.explained)
    line_prices = line_price + _GROUPED_PRICE * np.maximum(fit.design_effects() - 1, 0.0)
    prices = [
        np.where(_refuted(fit, j, contrasts[j]), np.inf, rule_price if is_interaction(effect) else line_prices[j])
        + _CROWDED_PRICE * _crowded(effect, counts[j])
        for j, effect in enumerate(effects)
    ]
    # Interactions share one limit, which comes last.
    owners = [len(effects) if is_interaction(effect) else j for j, effect in enumerate(effects)]
    kept = _eliminate(
        contrasted(coef),
        contrasted(contrasted(covariance).T),
        np.concatenate(prices),
        np.repeat([effect.is_fixed for effect in effects], counts),
        np.repeat(owners, counts),
        np.array([*(effect.max_lines for effect in effects), max_rules]),
    )
    lines = np.split(kept, np.cumsum(counts)[:-1])
    shorter = (effect.keeping(k, coef[place]) for effect, k, place in zip(effects, lines, fit.places, strict=True))
    return [effect for effect in shorter if effect is not None]


def _crowded(effect: Effect, lines: int) -> BoolArray:
    """The knots of a pruned curve that lie next to another, and so make a jag that a reader would ask about."""
    if not isinstance(effect, Lines) or effect.width > effect.max_lines or effect.components:
        return np.zeros(lines, dtype=bool)
    lengths = np.diff(effect.knots)
    beside = np.minimum(np.append(np.inf, lengths[:-1]), np.append(lengths[1:], np.inf))
    is_short = (lengths < _SHORT_PIECE * beside) & (beside < np.inf)
    return (np.append(is_short, False) | np.append(False, is_short))[:lines]


def _refuted(fit: Posterior, index: int, contrasts: FloatArray) -> BoolArray:
    """The lines that the data speak against together: all of an effect's, or a curve's bends."""
    effect, place = fit.effects[index], fit.places[index]
    refuted = np.zeros(len(contrasts), dtype=bool)
    if not effect.components:
        return refuted

    def log_bayes_factor(matrix: FloatArray) -> float:
        """For the contrasts in `matrix` against zero, by the ratio of their densities there (Savage and Dickey)."""
        values, posterior = matrix @ fit.coef[place], matrix @ fit.covariance[place, place] @ matrix.T
        narrowing = np.linalg.slogdet(matrix @ effect.prior @ matrix.T)[1] - np.linalg.slogdet(posterior)[1]
        return float(values @ np.linalg.solve(posterior, values) - narrowing) / 2

    is_wide = isinstance(effect, Groups) and len(effect.levels) > MAX_LISTED_LEVELS
    if log_bayes_factor(np.eye(effect.width)) < (_WIDE_SUPPORTED if is_wide else _REFUTED):
        refuted[:] = True
    elif isinstance(effect, Lines) and effect.width > 1:
        bends = slice(1, effect.width)
        refuted[bends] = log_bayes_factor(contrasts[bends]) < _REFUTED
    return refuted


def _eliminate(
    values: FloatArray,
    covariance: FloatArray,
    prices: FloatArray,
    is_fixed: BoolArray,
    owners: IntArray,
    limits: IntArray,
) -> BoolArray:
    """Which contrasts to keep. Conditioning on each zero in turn is a Cholesky factorisation in that order."""
    kept, variances = np.ones(len(values), dtype=bool), covariance.diagonal().copy()
    least, excess = _SETTLED * variances, np.bincount(owners, minlength=len(limits)) - limits
    factor, barred = np.empty_like(covariance), np.where(is_fixed, np.inf, 0.0)
    for step in range(len(values)):
        is_free = variances > least
        worth = is_free * values**2 / np.maximum(variances, least) / prices + barred
        if worth[line := worth.argmin()] >= 1:
            worth[excess[owners] <= 0] = np.inf
            if worth[line := worth.argmin()] == np.inf:
                break
        kept[line], barred[line], factor[step] = False, np.inf, 0.0
        excess[owners[line]] -= 1
        if is_free[line]:
            deviation = np.sqrt(variances[line])
            factor[step] = (covariance[line] - factor[:step, line] @ factor[:step]) / deviation
            values = values - factor[step] * (values[line] / deviation)
            variances -= factor[step] ** 2
    return kept


def _bounded_mode(fit: Posterior) -> FloatArray:
    """The coefficients nearest to the fit's that have the signs asked for, so that no line is spent on a dip."""
    signs = np.repeat([0, *(effect.sign for effect in fit.effects)], [1, *(effect.width for effect in fit.effects)])
    if (signs * fit.coef >= 0).all():
        return fit.coef
    flips = np.where(signs < 0, -1.0, 1.0)
    hessian, free = (fit.information + fit.precision) * flips * flips[:, None], fit.coef * flips
    bounds = Penalty(np.zeros(len(free)), np.zeros(len(free)), signs != 0)
    start = np.where(bounds.nonnegative, np.maximum(free, 0.0), free)
    return minimize_quadratic(hessian, hessian @ free, bounds, start).coef * flips


def _comparing_covariance(fit: Posterior) -> FloatArray:
    places = [p for e, p in zip(fit.effects, fit.places, strict=True) if isinstance(e, Bands) and e.width > e.max_lines]
    if not places:
        return fit.covariance
    precision = fit.precision.copy()
    for place in places:
        precision[place, place] *= _BANDS_PRIOR_SHARE
    return inverse(fit.information + precision)


def without_idle_columns(fit: Posterior) -> Sequence[Effect]:
    """Drop whole effects, weakest first, that are neither significant nor large enough to matter."""
    price = min(_COLUMN_PRICE, _COLUMN_SHARE * fit.explained)
    coef, covariance = fit.coef, fit.covariance
    tested = {j: place for j, place in enumerate(fit.places) if not fit.effects[j].is_fixed}
    dropped = set()

    def worth(j: int) -> float:
        place = tested[j]
        return coef[place] @ np.linalg.solve(covariance[place, place], coef[place]) / fit.effects[j].width ** 0.5

    while tested and worth(weakest := min(tested, key=worth)) < price:
        place = tested.pop(weakest)
        gains = np.linalg.solve(covariance[place, place], covariance[place]).T
        coef, covariance = coef - gains @ coef[place], covariance - gains @ covariance[place]
        dropped.add(weakest)
    return [effect for j, effect in enumerate(fit.effects) if j not in dropped]


def is_noise(fit: Posterior) -> bool:
    """Whether the slopes at the constant model line up with the columns no more than chance would have them.

    This score statistic is a weighted sum of χ²s, whose tail Laurent and Massart (2000) bound.
    """
    task, X = fit.task, fit.X
    if fit.explained > _PLAINLY_REAL * (X.width + 10):
        return False
    slopes, curvatures = task.at_constant
    gram, scores = X.gram(curvatures) / task.null_dispersion, X.transposed_times(slopes) / task.null_dispersion
    means = gram[0, 1:] / gram[0, 0]
    information, scores = gram[1:, 1:] - np.outer(means, gram[0, 1:]), scores[1:] - means * scores[0]
    covariance = inverse(information + fit.precision[1:, 1:])
    hat = covariance @ information
    mean, spread = np.trace(hat), np.sqrt(max(np.vdot(hat, hat.T), 0.0))
    limit = mean + 2 * spread * np.sqrt(_NOISE_LOG_ODDS) + 2 * min(spread, 1.0) * _NOISE_LOG_ODDS
    return bool(scores @ covariance @ scores <= limit)
