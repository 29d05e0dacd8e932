"""Choosing the estimator, the columns and the paths of a first config."""

import itertools
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from linfit.config.job import load_job
from linfit.config.keys import Data
from linfit.config.loading import Document
from linfit.init.screening import find_leaks, identifier_sort
from linfit.io.formats import Want, match_name, name_key
from linfit.io.table import Table, open_table
from linfit.models.base.errors import ConfigError, DataError, Note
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


@dataclass(frozen=True)
class Draft:
    tree: dict[str, Any]  # the config
    reasons: dict[str, str]  # why each column is under data.exclude or data.categorical
    doubts: dict[str, str]  # features that the user may want to exclude, and why
    estimator: Estimator
    columns: TextTable
    notes: list[Note]


@dataclass
class _Columns:
    """The possible features, and what has been decided about them."""

    features: dict[str, Column]
    excluded: dict[str, str]
    categorical: dict[str, str] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)

    def exclude(self, names: Iterable[str], reason: str) -> bool:
        """Unless no feature would be left."""
        names = list(names)
        if len(names) >= len(self.features):
            return False
        for name in names:
            del self.features[name]
            self.excluded[name] = reason
        return True


def draft_config(path: str, target: str, name: str | None, settings: Iterable[str], home: Path | None) -> Draft:
    """A config that has passed every check. `home` is the file that it will be saved as, where that is known."""
    tree = _given_tree(path, target, settings)
    data = build(Data, tree["data"], ("data",))
    estimator = _named_estimator(name, tree)
    table = open_table(path, data.read, [target, *data.exclude, *data.categorical, *filter(None, [data.weight])])
    target = tree["data"]["target"] = match_name(target, table.names) or target
    features, left_out = _read_columns(table, data, target, estimator)
    outcome = features.pop(target)
    estimator = estimator or _fitting_estimator(target, outcome)
    columns = _choose_columns(_Columns(features, left_out), _as_task_sees_it(outcome, estimator), estimator)
    tree["data"]["exclude"] = [*data.exclude, *(name for name in table.names if name in columns.excluded)]
    tree["data"]["categorical"] = [*data.categorical, *columns.categorical]
    tree["estimator"] = name if name and ":" in name else estimator.name
    advice = _complete_params(tree, estimator, outcome)

    features.clear()  # the data is about to be read again, this time as `train` reads it
    job = load_job(tree)
    dataset = load_dataset(job, table)
    notes = [*check_job(job, dataset), *columns.notes, *advice]
    tree["data"]["path"] = _data_path(path, table, home)
    tree["output"] = _model_name(path, target, home)
    if tree["data"]["path"] == "-":
        notes.append(Note("The data came from a pipe, so pipe it to `linfit train` too, or set data.path.", True))
    reasons = columns.excluded | columns.categorical
    return Draft(tree, reasons, columns.doubts, estimator, reading_table(dataset, columns.excluded), notes)


def _given_tree(path: str, target: str, settings: Iterable[str]) -> dict[str, Any]:
    document = Document({"data": {}, "params": {}})
    document.override(settings)
    tree = document.tree
    has_two_sections = len(tree) == 2 and all(isinstance(section, dict) for section in tree.values())
    if not has_two_sections or tree["data"].keys() & {"path", "target"}:
        raise ConfigError("init takes --set for keys under data and params, other than the path and the target.")
    return {"data": {"path": path, "target": target, **tree["data"]}, "params": tree["params"]}


def _named_estimator(name: str | None, tree: Mapping[str, Any]) -> Estimator | None:
    if name is not None and ":" in name:
        return load_job({**tree, "estimator": name}).estimator
    return None if name is None else find_estimator(name)


def _read_columns(
    table: Table, data: Data, target: str, estimator: Estimator | None
) -> tuple[dict[str, Column], dict[str, str]]:
    """The target and the possible features, and the columns that cannot be features, with the reason."""
    unused = set(map(name_key, filter(None, [*data.exclude, data.weight])))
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
        raise DataError(f"The target {name!r} holds dates. Predict a number, such as the days until then, or a label.")
    values = np.unique(target.values[~target.missing()])
    is_yes_or_no = len(values) == 2 and bool((values == np.floor(values)).all())
    return find_estimator(
        "LogisticRuleRegression" if target.kind == "categorical" or is_yes_or_no else "LinearRuleRegression"
    )


def _as_task_sees_it(target: Column, estimator: Estimator) -> Column:
    if estimator.task == "regression" or target.kind == "categorical":
        return target
    return Column("categorical", np.where(target.missing(), MISSING, np.unique(target.values, return_inverse=True)[1]))


def _choose_columns(columns: _Columns, target: Column, estimator: Estimator) -> _Columns:
    for name, column in list(columns.features.items()):
        sort = identifier_sort(name, column)
        if estimator.numeric_only and (column.kind != "number" or column.missing().any()):
            columns.exclude([name], f"{estimator.name} needs a number in every cell")
        elif sort == "code" and not estimator.numeric_only:
            columns.categorical[name] = "looks like a code, not an amount"
        elif sort:
            columns.exclude([name], f"looks like {'a row counter' if sort == 'row counter' else 'an identifier'}")
    for leak in find_leaks(columns.features, target):
        if leak.certain and columns.exclude(leak.columns, leak.reason):
            action = "That is left out, under data.exclude."
        else:
            columns.doubts |= dict.fromkeys(leak.columns, leak.reason)
            action = "If that is not known when you predict, add it to data.exclude."
        columns.notes.append(Note(f"The target is given away: {leak.reason}. {action}", warning=True))
    return columns


def _complete_params(tree: dict[str, Any], estimator: Estimator, target: Column) -> list[Note]:
    """Add the settings that suit the estimator. The notes say what only the user can add."""
    given = tree["params"]
    if estimator.form == "rules":
        from linfit.models.rules.estimators import RECOMMENDED

        tree["params"] = RECOMMENDED | given
    elif estimator.form == "smoother":
        # Otherwise the column with the largest units would decide every distance.
        tree["data"].setdefault("standardize", True)
    elif issubclass(estimator.options, FairnessOptions) and not given.keys() & {"covariance_threshold", "min_ratio"}:
        given["covariance_threshold"] = None
        counts = target.level_counts()
        if counts and estimator.name == "EqualOpportunityClassifier":
            given.setdefault("positive_target", min(counts, key=lambda label: counts[label]))
        advice = (
            "This config sets no fairness bound yet. Under params, give sensitive_cols, give min_ratio in place of "
            "covariance_threshold, and make positive_target the label of the favourable outcome."
        )
        return [Note(advice, warning=True)]
    return []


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
