"""Metrics, baselines, segments, movement and drift as tables for people."""

from collections.abc import Mapping
from itertools import starmap
from typing import Any

from linfit.evaluation.drift import EXPECTED, LARGE, MODERATE
from linfit.model.roles import group_text
from linfit.models.base.errors import counted, listed
from linfit.models.group_rates import SMALL_GROUP
from linfit.text import Block, TextTable, figure, percent

Scores = Mapping[str, Any]

_COLUMNS_SHOWN = 10
_NOTABLE = ("moderate", "large")


def evaluation_blocks(scores: Scores) -> list[Block]:
    """All that `evaluate` prints under its headline."""
    if not scores["metrics"]:
        return [drift_block(scores)]
    rates = rate_tables({"Model": scores})
    return [
        metrics_table({"Model": scores}, baseline_text(scores)),
        *rates,
        segment_table(scores),
        *movement_blocks(scores),
        drift_block(scores),
    ]


def metrics_table(scored: Mapping[str, Scores], caption: str) -> TextTable:
    """Each set of rows' metrics, beside its baseline's."""
    first = next(iter(scored.values()))
    labels = dict.fromkeys(["parity_ratio", "opportunity_ratio"], first.get("positive_label"))
    labels |= dict.fromkeys(["precision", "recall"], first.get("confusion", {}).get("positive"))

    def cells(name: str, scores: Scores) -> list[str]:
        baseline = scores["baseline"]
        return [metric_text(scores["metrics"], name), metric_text(baseline, name) if name in baseline else ""]

    rows = [
        [
            f"{name} ({labels[name]})" if labels.get(name) else name,
            *(c for s in scored.values() for c in cells(name, s)),
        ]
        for name in first["metrics"]
    ]
    return TextTable("", ["Metric", *(head for name in scored for head in (name, "Baseline"))], rows, caption=caption)


def metric_text(metrics: Scores, name: str) -> str:
    """Shares that can be near 0 go to four decimals, so that rounding error does not show as -6e-14."""
    value = metrics.get(name)
    return figure(round(value, 4) if value and name in ("r2", "d2", "gini", "skill") else value)


def baseline_text(scores: Scores) -> str:
    """What the baseline is, and what `skill` means against it."""
    against = scores.get("against", {})
    if against.get("kind", "constant") == "constant":
        if not scores["baseline"]:
            return "This model has no constant from training to be compared with."
        each = f" for each {listed(against['by'])}" if "by" in against else ""
        text = f"The baseline predicts one constant{each}, learned in training."
        if "recall" in scores["metrics"]:
            text += " It decides by the model's threshold."
    elif not against["rows"]:
        return f"The baseline, {against['name']}, has no value on any of these rows, so there is no skill."
    else:
        reading = f", read as the probability of {against['probability_of']}" if "probability_of" in against else ""
        text = f"The baseline is the {against['kind']} {against['name']}{reading}."
    if "metric" not in against:
        return text
    metric = against["metric"]
    text += f" skill is the share of its {'errors' if metric == 'accuracy' else metric} that the model removes."
    if lacking := scores["rows"] - against["rows"]:
        text += f" It has no value on {counted(lacking, 'row')}, so its figures and skill are of the other "
        text += f"{against['rows']:,}, where the model's {metric} is {figure(against['model'])}."
    return text


def rate_tables(scored: Mapping[str, Scores]) -> list[TextTable]:
    def row(group: Mapping[str, Any]) -> list[str]:
        name = "(unknown)" if group["group"] is None else group["group"] + " (too small)" * group["too_small"]
        rates = [percent(group["selection_rate"]), percent(group["true_positive_rate"])]
        return [group["column"], name, group["label"], f"{group['rows']:,}", *rates]

    tables = []
    for name, scores in scored.items():
        if groups := scores.get("groups"):
            headings = ["Column", "Group", "Class", "Rows", "Selection rate", "True positive rate"]
            caption = ""
            if any(group["too_small"] for group in groups):
                caption = f"Groups under {SMALL_GROUP} rows are too small to rely on, but count in the ratios."
            tables.append(TextTable(f"Group rates: {name.lower()}", headings, list(map(row, groups)), 3, caption))
    return tables


def segment_table(scores: Scores) -> Block:
    """The metric that skill is of, and those that tell most besides."""
    if not (segments := scores.get("by")):
        return ""
    metric, names = scores["against"]["metric"], ", ".join(segments[0]["group"])
    others = [name for name in ("coverage", "balance", "auc", "r2") if name in scores["metrics"]][:1]

    def row(segment: Scores) -> list[str]:
        own = segment["metrics"]
        shown = [(own, metric), (segment["baseline"], metric), *((own, name) for name in ("skill", *others))]
        return [group_text(list(segment["group"].values())), f"{segment['rows']:,}", *starmap(metric_text, shown)]

    worse = sum((segment["metrics"]["skill"] or 0) < -1e-10 for segment in segments)
    caption = f"The model is behind the baseline in {worse:,} of {counted(len(segments), 'group')}." if worse else ""
    headings = [names, "Rows", metric, "Baseline", "skill", *others]
    return TextTable(f"By {names}", headings, list(map(row, segments)), caption=caption)


def movement_blocks(scores: Scores) -> list[Block]:
    if not (moved := scores.get("movement")):
        return []
    subject, net = "predictions move", moved["mean"] * (abs(moved["mean"]) > 1e-4 * moved["mean_absolute"])
    if "decisions_changed" in moved:
        subject = (
            f"the probability of {moved['probability_of']} moves" if moved["probability_of"] else "probabilities move"
        )
    text = (
        f"From {scores['against']['name']} to this model, {subject} by {figure(moved['mean_absolute'], 3)} on average"
    )
    text += f" and by {figure(moved['largest'], 3)} at most; the net change is {figure(net, 3)}."
    if (changed := moved.get("decisions_changed")) is not None:
        text += f" The decision changes on {counted(changed, 'row')} ({percent(changed / scores['rows'])})."
    if moved["columns"] is None:
        return [f"{text} The two models' effects are not on one scale, so the change cannot be traced to columns."]
    if not (columns := moved["columns"]):
        return [text + (" No column's effect differs on these rows." if moved["largest"] else "")]
    caption = f"The standard deviation, over the rows, of the change in the column's effect on {moved['scale']}."
    if len(columns) > _COLUMNS_SHOWN:
        caption += f" {counted(len(columns) - _COLUMNS_SHOWN, 'more column')}: less."
    rows = [[entry["column"], figure(entry["spread"], 3)] for entry in columns[:_COLUMNS_SHOWN]]
    return [text, TextTable("What moves them", ["Column", "Typical change"], rows, caption=caption)]


def drift_block(scores: Scores, shown: int = _COLUMNS_SHOWN) -> Block:
    """The largest, and all that are not small."""
    if (drift := scores["drift"]) is None:
        return "Drift is not measured: this model has no record of its training data's values. Train it again for that."
    if not drift:
        return ""
    if scores["rows"] < SMALL_GROUP:
        return f"Under {SMALL_GROUP} rows are too few to judge drift by."

    def row(entry: Scores) -> list[str]:
        change = entry["largest_change"]
        shares = f"{percent(change['training'], 0)} to {percent(change['now'], 0)}"
        where = [change["band"], shares] if entry["size"] in _NOTABLE else ["", ""]
        return [entry["column"], entry["size"], *where, f"{entry['psi']:.3f}"]

    rows = [row(entry) for rank, entry in enumerate(drift) if rank < shown or entry["size"] in _NOTABLE]
    caption = f"PSI is the population stability index: under {MODERATE} is small, and over {LARGE} is large."
    if len(rows) < len(drift):
        caption += f" There is nothing to note in {counted(len(drift) - len(rows), 'more column')}."
    if any(cells[1] == EXPECTED for cells in rows):
        caption += " Dates are expected to move on."
    headings = ["Column", "Drift", "Changed most", "Its share", "PSI"]
    if not any(cells[2] for cells in rows):
        headings, *rows = ([*cells[:2], cells[-1]] for cells in (headings, *rows))
    return TextTable("Drift since training", headings, rows, len(headings) - 1, caption)
