"""The report's opening: what someone who reads no further must know, in a few sentences."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from linfit.evaluation.metrics import OUTCOMES
from linfit.model.model import Model
from linfit.models.base.errors import Note, counted, listed
from linfit.reporting.audit import measure_text
from linfit.text import figure, percent

Scores = Mapping[str, Any]

_MAX_LINES = 12


def in_brief(
    model: Model,
    scores: Scores,
    is_training: bool,
    audits: Sequence[Scores],
    stand_ins: Sequence[Scores],
    notes: Sequence[Note],
) -> Iterator[tuple[str, str]]:
    predictor, record = model.predictor, model.record
    used = f"It uses {counted(len(predictor.used), 'column')}"
    if predictor.used:
        used += f": {listed(predictor.used, 16)}"
    yield "Model", f"{used}. Each {listed(model.roles.by)} has its own table." if predictor.groups else f"{used}."
    if predictor.edited:
        claims = " ".join(note.text for note in record.notes if note.warning)
        yield "Edits", f"The table was edited by hand: {counted(len(record.edits), 'change')}, listed below. {claims}"
    yield "Results", _results_text(model, scores, is_training)
    yield "Decisions", decision_text(model, scores)
    tables = ((audit, table) for audit in audits[:2] for table in audit["tables"] if len(table["columns"]) == 1)
    lowest = [_groups_text(table, audit["positive"]) for audit, table in tables]
    if seen := [name for audit in audits[:1] for name in audit["sensitive"] if name in predictor.used]:
        lowest.insert(0, f"The model itself uses {listed(seen)}.")
    yield "Groups", "\n".join(lowest[:_MAX_LINES])
    by_column: dict[str, list[str]] = {}
    for entry in stand_ins:
        by_column.setdefault(entry["sensitive"], []).append(entry["term"])
    yield "Stand-ins", "\n".join(f"The model sees {name} through {listed(own, 4)}." for name, own in by_column.items())
    yield "Drift", "" if is_training else _drift_text(scores["drift"])
    yield "Warnings", "\n".join(note.text for note in notes[:_MAX_LINES])


def _results_text(model: Model, scores: Scores, is_training: bool) -> str:
    def verdict(found: Scores) -> str:
        metrics, against = found["metrics"], found.get("against", {})
        parts = [f"{name} is {figure(metrics[name], 3)}" for name in ("auc", "gini") if metrics.get(name) is not None]
        if (skill := metrics.get("skill")) is not None and against:
            error = "share of wrong decisions" if against["metric"] == "accuracy" else f"error ({against['metric']})"
            rival = "a constant prediction" if against["kind"] == "constant" else against["name"]
            side = f"{percent(abs(skill))} {'lower' if skill > 0 else 'higher'} than" if skill else "the same as"
            parts.insert(0, f"its {error} is {side} that of {rival}")
        return ", and its ".join(parts) or ", ".join(f"{name} is {figure(own)}" for name, own in [*metrics.items()][:2])

    text = f"On this data {verdict(scores)}."
    if is_training:
        text += " This is the training data, so expect worse on new rows."
    if held_out := model.record.validation:
        earlier = f"On rows held out in training, {verdict(held_out)}."
        return f"{earlier}\n{text}" if is_training else f"{text}\n{earlier}"
    return text


def _groups_text(table: Scores, label: str) -> str:
    (column,) = table["columns"]
    if table["parity_ratio"] is None:
        return f"By {column} there is no ratio: it needs two groups, and someone given {label}."
    low, *_, high = (
        f"{percent(group['selection_rate'])} ({group['group'][column]}{', a small group' * group['too_small']})"
        for group in sorted(table["groups"], key=lambda group: group["selection_rate"])
    )
    ratio = measure_text(table, "parity_ratio")
    return f"By {column}, the share called {label} runs from {low} to {high}: a ratio of {ratio}."


def _drift_text(drift: Sequence[Scores] | None) -> str:
    if not drift:
        return "Not measured." if drift is None else ""
    sizes = {"large": "Large in", "moderate": "Moderate in", "too few rows": "Too few rows to tell in"}
    found = {words: [entry["column"] for entry in drift if entry["size"] == size] for size, words in sizes.items()}
    text = " ".join(f"{words} {listed(names)}." for words, names in found.items() if names)
    return text or "None to note: this data is like the training data."


def decision_text(model: Model, scores: Scores) -> str:
    if not (counts := scores.get("confusion")):
        return ""
    decision, label = model.predictor.decision, counts["positive"]
    hits, false_alarms, misses, rest = (counts[name] for name in OUTCOMES)
    limit = f"at least {percent(decision.threshold)}" if decision else "over 50%"
    called = (hits + false_alarms) / (hits + false_alarms + misses + rest)
    text = (
        f"A row is called {label} when the probability of that is {limit}. Here that is {percent(called)} of the rows"
    )
    if not hits + misses:
        return f"{text}."
    return f"{text}, which takes in {percent(hits / (hits + misses))} of those that truly are {label}."
