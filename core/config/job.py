"""A config, checked as far as it can be without the data."""

import itertools
import math
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from linfit.config.keys import Config, Validation
from linfit.config.loading import Document, read_document
from linfit.evaluation.metrics import metric_names
from linfit.models.base.errors import ConfigError, Note, suggest
from linfit.models.base.estimator import Estimator, Options
from linfit.models.base.families import Family
from linfit.models.base.options import KeyPath, OptionError, build
from linfit.models.registry import find_estimator

MAX_GRID = 1000
# Candidates must answer the same question from the same columns, or their scores cannot be compared.
_NOT_TUNABLE = (
    "quantile",
    "loss",
    "positive_target",
    "sensitive_cols",
    "train_sensitive_cols",
    "fairness",
)


@dataclass(frozen=True)
class Job:
    config: Config
    estimator: Estimator
    candidates: tuple[Options, ...]  # the points of the `tune` grid, or the one set of options
    document: Document = field(default_factory=lambda: Document({}))
    file: Path | None = None  # None for a config given as a dict

    @property
    def options(self) -> Options:
        """For what all candidates share, such as quantiles and sensitive columns."""
        return self.candidates[0]

    @property
    def families(self) -> tuple[Family, ...]:
        return tuple(dict.fromkeys(options.family() for options in self.candidates))

    def idle_settings(self) -> Iterator[Note]:
        """They are not refused, since a `--set` or a grid may switch the penalty off for one run."""
        if ":" in self.estimator.name:
            return  # a loss of the user's own may read them
        given = [vars(options) for options in self.candidates]
        is_penalised = any(values.get("alpha") or values.get("penalty") in ("l1", "l2") for values in given)
        if not is_penalised and any(values.get("l1_ratio") for values in given):
            yield Note("l1_ratio has no effect, because alpha is 0. Set alpha for a penalty.")
        if not is_penalised and self.config.data.standardize and self.estimator.form != "smoother":
            yield Note("data.standardize has no effect: it is for a linear model's penalty, and for LOWESS.")

    def path(self, *key: str) -> str:
        """The path under `key`: relative to the config, or to the current folder if it came from --set."""
        given: Any = self.config
        for name in key:
            given = getattr(given, name)
        if given == "-" or self.file is None or self.document.came_from_command_line(key):
            return os.path.expanduser(given)
        return str(self.file.parent / os.path.expanduser(given))

    def error(self, key: KeyPath, problem: str) -> ConfigError:
        return _placed(self.document, OptionError(key, problem))


def load_job(source: str | os.PathLike[str] | Mapping[str, Any], settings: Iterable[str] = ()) -> Job:
    file = None if isinstance(source, Mapping) else Path(source)
    document = Document(deepcopy(dict(source))) if isinstance(source, Mapping) else read_document(Path(source))
    document.override(settings)
    with _placing_errors(document):
        config = build(Config, document.tree)
        if config.tune and config.validation is None:
            config = replace(config, validation=Validation())
        estimator = _estimator(config.estimator, file)
        candidates = _candidates(config, estimator)
        _check_combinations(config, estimator, candidates)
    return Job(config, estimator, candidates, document, file)


def _placed(document: Document, error: OptionError) -> ConfigError:
    place = document.place(error.key)
    return ConfigError(f"{place}: {error}" if place else str(error))


@contextmanager
def _placing_errors(document: Document) -> Iterator[None]:
    try:
        yield
    except OptionError as error:
        raise _placed(document, error) from None


def _estimator(name: str, config_file: Path | None) -> Estimator:
    if ":" not in name:
        return find_estimator(name)
    module, _, attribute = (part.strip() for part in name.partition(":"))
    folder = (config_file.parent if config_file else Path()).resolve()
    # Last on the path, so that a stray file there cannot stand in for a library.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    try:
        found = getattr(import_module(module), attribute)
    except Exception as error:
        raise OptionError(
            "estimator",
            f"is {name!r}, which cannot be imported ({type(error).__name__}: {error}). "
            f"Write package.module:Class, for a module that is installed or is in {folder}.",
        ) from error
    if not (isinstance(found, type) and hasattr(found, "_declare")):
        raise OptionError("estimator", f"is {name!r}, which is no subclass of linfit.BaseScipyMinimizeRegressor.")
    return found._declare(name)


def _candidates(config: Config, estimator: Estimator) -> tuple[Options, ...]:
    for name, values in config.tune.items():
        if name in _NOT_TUNABLE:
            raise OptionError(("tune", name), "changes what is predicted, so it cannot be tuned. Put it under params.")
        if not values:
            raise OptionError(("tune", name), "needs a list of values to try.")
    if (size := math.prod(map(len, config.tune.values()))) > MAX_GRID:
        raise OptionError("tune", f"makes a grid of {size:,} points, and the limit is {MAX_GRID:,}. Try fewer values.")
    try:
        points = (dict(zip(config.tune, values, strict=True)) for values in itertools.product(*config.tune.values()))
        return tuple(build(estimator.options, {**config.params, **point}) for point in points)
    except OptionError as error:
        section = "tune" if error.key and error.key[0] in config.tune else "params"
        raise OptionError((section, *error.key), error.problem) from None


def _check_combinations(config: Config, estimator: Estimator, candidates: tuple[Options, ...]) -> None:
    options = candidates[0]
    quantiles = options.quantiles()
    if estimator.task == "classification":
        for key, given in [(("clip",), config.clip), (("data", "exposure"), config.data.exposure)]:
            if given is not None:
                raise OptionError(key, f"is for regression, and {estimator.name} is a classifier. Remove it.")
    elif config.decision or config.points:
        key = ("decision" if config.decision else "points",)
        raise OptionError(key, f"is for classifiers, and {estimator.name} predicts a number. Remove it.")
    if config.points and not config.decision:
        raise OptionError("points", "needs the bad outcome. Add it, as in decision: {positive: bad}.")
    if config.baseline and config.baseline.column and len(quantiles) > 1 and 0.5 not in quantiles:
        raise OptionError(("baseline", "column"), "is compared with the median. Add 0.5 to params.quantile.")
    if config.calibrate and (len(quantiles) < 2 or quantiles[0] == 0 or quantiles[-1] == 1):
        raise OptionError("calibrate", "needs several quantiles between 0 and 1, as in quantile: [0.1, 0.5, 0.9].")
    if config.inference and estimator.form in ("rules", "additive"):
        raise OptionError(
            "inference",
            "is refused for rule and additive models: their terms were selected on the same data, so intervals "
            "would be too narrow. Use validation to judge them.",
        )
    if config.inference and estimator.form == "smoother":
        raise OptionError("inference", f"needs coefficients, and {estimator.name} has none.")
    splits_inside = config.calibrate or any("auto" in vars(candidate).values() for candidate in candidates)
    for name in ("time", "group"):
        if config.validation and config.validation.path and getattr(config.validation, name) and not splits_inside:
            raise OptionError(
                ("validation", name), "has nothing to split, since path gives the held-out rows. Remove one."
            )
    if config.data.features == ():
        raise OptionError(("data", "features"), "is an empty list. Name some columns, or remove it to use all.")
    known = metric_names(estimator, options, config.decision)
    for name in config.require:
        if name not in known:
            raise OptionError(("require", name), f"is not a metric of this model. {suggest(name, known)}")
