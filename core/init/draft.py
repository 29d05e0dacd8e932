"""A first config: what was given, then the estimator, the columns, the settings, and the paths."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from linfit.config.job import load_job
from linfit.config.keys import Config, Data
from linfit.config.loading import Document
from linfit.init.config_text import Line
from linfit.init.screening import find_leaks, identifier_sort, missing_codes
from linfit.init.settings import find_exposure, loss_lines, option_lines, validation_line
from linfit.io.formats import Want, as_spelt, match_name, name_key
from linfit.io.table import Table, open_table
from linfit.models.base.errors import ConfigError, DataError, Note, listed
from linfit.models.base.estimator import Estimator
from linfit.models.base.frame import MISSING, Column
from linfit.models.base.options import build
from linfit.models.fairness import FairnessOptions
from linfit.models.registry import find_estimator
from linfit.reporting.summary import reading_table
from linfit.text import TextTable
from linfit.training.dataset import load_dataset
from linfit.training.memory import prefers_out_of_core, require_room
from linfit.training.run import check_job

_COLUMN_LISTS = ("data.exclude", "data.categorical")
# What init's own arguments say, and paths, which would change their meaning in a config that is saved elsewhere.
_NOT_SETTABLE = ("data.path", "data.target", "estimator", "output", "validation.path", "baseline.model")


@dataclass(frozen=True)
class Draft:
    lines: list[Line]
    estimator: Estimator
    columns: TextTable
    notes: list[Note]


def draft_config(path: str, target: str, name: str | None, settings: Iterable[str], home: Path | None) -> Draft:
    """A config that has passed every check. `home` is the file that it will be saved as, where that is known."""
    given = _given_tree(path, target, settings)
    config = build(Config, given | {"estimator": ""})
    data, estimator = config.data, _named_estimator(name, given)
    table = open_table(path, data.read, [target, *data.exclude, *data.categorical, *filter(None, [data.weight])])
    target = given["data"]["target"] = as_spelt(target, table.names)
    features, left_out = _read_columns(table, data, target, estimator)
    estimator = estimator or _fitting_estimator(target, features[target])
    outcome = _as_task_sees_it(features.pop(target), estimator)
    given["estimator"] = name if name and ":" in name else estimator.name
    for column in filter(None, [*config.by, config.validation.group if config.validation else None]):
        features.pop(as_spelt(column, table.names), None)

    notes: list[Note] = []
    chosen = [Line("data.exclude", column, reason) for column, reason in left_out.items()]
    chosen += _column_lines(features, outcome, estimator, notes)
    for code, names in missing_codes({target: outcome, **features}).items():
        advice = f"If it stands for a missing value, write read: {{missing: [{code:.15g}]}} under data."
        notes.append(Note(f"{code:.15g} lies far from the other values of {listed(map(repr, names))}. {advice}", True))
    chosen.sort(key=lambda line: table.names.index(line.value))
    if estimator.task == "regression":
        exposure = data.exposure or (None if data.features else find_exposure(features, outcome))
        chosen += loss_lines(outcome, estimator, given["params"], exposure)
    features.pop(_tree(chosen).get("data", {}).get("exposure"), None)
    chosen += [
        *_fairness_lines(estimator, given["params"], outcome, notes),
        *option_lines(estimator, features, outcome),
    ]
    lines = _overridden(chosen, data, given)

    features.clear()  # the data is about to be read again, this time as `train` reads it
    dataset = load_dataset(load_job(_tree(lines)), table)
    # Of data that is not in memory, only the first rows have been seen so far.
    if any(line.key == "clip" for line in lines) and "clip" not in given:
        is_negative = any(dataset.source.map(lambda frame: bool((frame[target].values < 0).any())))
        lines = [line for line in lines if not (is_negative and line.key == "clip")]
    if "validation" not in given:
        lines.append(validation_line(dataset))
        dataset = replace(dataset, roles=replace(dataset.roles, time=_tree(lines).get("validation", {}).get("time")))
    notes = [*check_job(load_job(_tree(lines)), dataset), *notes]
    notes += [
        Note(f"The target may suit loss: {line.value} ({line.why}). The config has a line for it.")
        for line in lines
        if line.key == "params.loss" and not line.active
    ]
    if not table.paths:
        notes.append(Note("The data came from a pipe, so pipe it to `linfit train` too, or set data.path.", True))
    lines = [line for line in lines if line.key != "data.path"]
    lines += [Line("data.path", _data_path(path, table, home)), Line("output", _model_name(path, target, home))]
    reasons = {line.value: line.why for line in lines if line.key == "data.exclude"}
    return Draft(lines, estimator, reading_table(dataset, reasons), notes)


def _given_tree(path: str, target: str, settings: Iterable[str]) -> dict[str, Any]:
    document = Document({})
    document.override(settings)
    tree: dict[str, Any] = {"data": {}, "params": {}} | document.tree
    keys = {*tree, *(f"{key}.{name}" for key, section in tree.items() if isinstance(section, dict) for name in section)}
    if keys.intersection(_NOT_SETTABLE) or not all(isinstance(tree[key], dict) for key in ("data", "params")):
        raise ConfigError(f"init takes --set for any key but {', '.join(_NOT_SETTABLE)}. Write those in the config.")
    return tree | {"data": {"path": path, "target": target, **tree["data"]}}


def _overridden(chosen: list[Line], data: Data, given: Mapping[str, Any]) -> list[Line]:
    """The user's settings, and those of init's that they leave open."""
    values = {f"{key}.{name}": value for key in ("data", "params") for name, value in given[key].items()}
    values |= {key: value for key, value in given.items() if key not in ("data", "params")}
    values = {key: value for key, value in values.items() if key not in _COLUMN_LISTS}
    lines = [Line(key, value) for key, value in values.items()]
    lines += [Line("data.exclude", name) for name in data.exclude]
    lines += [Line("data.categorical", name) for name in data.categorical]
    taken = {*values, *(f"params.{name}" for name in given.get("tune") or ())}
    return lines + [line for line in chosen if line.key not in taken]


def _tree(lines: Iterable[Line]) -> dict[str, Any]:
    """The config that the lines spell."""
    tree: dict[str, Any] = {}
    for line in (line for line in lines if line.active):
        section, _, key = line.key.rpartition(".")
        place = tree.setdefault(section, {}) if section else tree
        place[key] = [*place.get(key, ()), line.value] if line.key in _COLUMN_LISTS else line.value
    return tree


def _named_estimator(name: str | None, tree: Mapping[str, Any]) -> Estimator | None:
    if name is not None and ":" in name:
        return load_job({**tree, "estimator": name}).estimator
    return None if name is None else find_estimator(name)


def _read_columns(
    table: Table, data: Data, target: str, estimator: Estimator | None
) -> tuple[dict[str, Column], dict[str, str]]:
    """The target and the possible features, and the columns that cannot be features, with the reason."""
    unused = set(map(name_key, filter(None, [*data.exclude, data.weight, data.exposure])))
    offered = set(map(name_key, data.features or table.names)) - unused
    wants: dict[str, Want] = {name: "optional" for name in table.names if name_key(name) in offered}
    wants[target] = "feature" if estimator is None else "number" if estimator.task == "regression" else "categorical"
    wants |= {name: "as_typed" for name in wants if match_name(name, set(data.categorical))}
    if prefers_out_of_core(table.rows_hint or 0, len(wants)) and table.parts():
        formats, _ = table.learn_formats(wants)
        return dict(next(table.batches(formats)).frame.columns), {}
    require_room(table.rows_hint or 0, len(wants), "Run init on the first rows, or convert the data to Parquet.")
    loaded = table.learn(wants)
    return dict(loaded.frame.columns), loaded.left_out


def _fitting_estimator(name: str, target: Column) -> Estimator:
    if target.kind == "date":
        raise DataError(f"The target {name!r} holds dates. Predict a number, such as the days until then, or a class.")
    values = np.unique(target.values[~target.missing()])
    is_yes_or_no = len(values) == 2 and bool((values == np.floor(values)).all())
    return find_estimator(
        "AdditiveClassifier" if target.kind == "categorical" or is_yes_or_no else "AdditiveRegression"
    )


def _as_task_sees_it(target: Column, estimator: Estimator) -> Column:
    if estimator.task == "regression" or target.kind == "categorical":
        return target
    classes, codes = np.unique(target.values, return_inverse=True)
    levels = tuple(f"{value:g}" for value in classes if not np.isnan(value))
    return Column("categorical", np.where(target.missing(), MISSING, codes), levels)


def _column_lines(
    features: dict[str, Column], target: Column, estimator: Estimator, notes: list[Note]
) -> Iterator[Line]:
    """Columns that are left out also leave `features`. The last one never is."""

    def excluded(names: tuple[str, ...], why: str, is_certain: bool = True) -> list[Line]:
        is_certain = is_certain and len(names) < len(features)
        for name in names if is_certain else ():
            del features[name]
        return [Line("data.exclude", name, why, is_certain) for name in names]

    for name, column in list(features.items()):
        sort = identifier_sort(name, column, target)
        if estimator.numeric_only and (column.kind != "number" or column.missing().any()):
            yield from excluded((name,), f"{estimator.name} needs a number in every cell")
        elif sort == "code" and not estimator.numeric_only:
            yield Line("data.categorical", name, "looks like a code, not an amount")
        elif sort == "sorted":
            yield from excluded((name,), "rises on every row: is it an identifier?", is_certain=False)
        elif sort:
            yield from excluded((name,), f"looks like {'a row counter' if sort == 'row counter' else 'an identifier'}")
    for leak in find_leaks(features, target):
        yield from (lines := excluded(leak.columns, leak.reason, leak.certain))
        action = "If that is not known when you predict, add it to data.exclude."
        action = "That is left out, under data.exclude." if lines[0].active else action
        notes.append(Note(f"The target is given away: {leak.reason}. {action}", warning=True))


def _fairness_lines(
    estimator: Estimator, params: Mapping[str, Any], target: Column, notes: list[Note]
) -> Iterator[Line]:
    """The two fair classifiers need a bound, which only the user can give."""
    is_fair = estimator.form == "linear" and issubclass(estimator.options, FairnessOptions)
    if is_fair and not params.keys() & {"covariance_threshold", "min_ratio"}:
        yield Line("params.covariance_threshold", None, "no bound yet: put min_ratio: 0.8 in its place")
        if (counts := target.level_counts()) and estimator.name == "EqualOpportunityClassifier":
            yield Line("params.positive_target", min(counts, key=counts.__getitem__), "the favourable outcome")
        advice = (
            "This config sets no fairness bound yet. Under params, give sensitive_cols, give min_ratio in place of "
            "covariance_threshold, and make positive_target the label of the favourable outcome."
        )
        notes.append(Note(advice, warning=True))


def _data_path(given: str, table: Table, home: Path | None) -> str:
    """The path as the config must have it: relative to the config, or absolute if that could be saved anywhere."""
    if not table.paths:
        return "-"
    if os.path.isabs(given):
        return given
    # Links are followed in the folders, since `..` follows them, but a link such as latest.csv stays one.
    path = Path(os.path.realpath(Path(given).parent), Path(given).name)
    relative = os.path.relpath(path, os.path.realpath(home.parent)) if home else str(path)
    return os.path.join(".", relative) if relative.startswith(("~", "-")) else relative


def _model_name(data: str, target: str, home: Path | None) -> str:
    """A name of this config's own, so that training it replaces no other config's model."""
    stem = home.stem if home else f"{Path(data).name.split('.')[0]} {target}"
    stem = "-".join(re.findall(r"\w+", stem))[:80] or "model"
    names = (f"{stem}{f'-{number}' * (number > 1)}.pkl" for number in itertools.count(1))
    return next(name for name in names if not os.path.lexists(home.with_name(name) if home else name))
