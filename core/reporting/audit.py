"""An audit as tables for people."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from linfit.evaluation.stand_ins import STRONG_AUC, stand_in_text
from linfit.model.roles import group_text
from linfit.models.base.errors import counted
from linfit.models.group_rates import SMALL_GROUP
from linfit.text import Block, TextTable, percent

Entry = Mapping[str, Any]

_SELECTION = {"selection_rate": "Selection rate", "parity_ratio": "Ratio to highest"}
_OPPORTUNITY = {"true_positive_rate": "True positive rate", "opportunity_ratio": "Ratio to highest"}
_ERRORS = {"false_positive_rate": "False positive rate", "error_rate": "Error rate"}


def audit_summary(audit: Entry) -> list[Block]:
    overall = audit["overall"]
    lines = [
        f"{audit['decision']} is {audit['positive']} for {overall['selected']:,} of {counted(audit['rows'], 'row')}: "
        f"{measure_text(overall, 'selection_rate')}."
    ]
    if audit["outcome"] is not None:
        lines.append(
            f"Against {audit['outcome']} being {audit['outcome_positive']}, "
            f"the error rate is {measure_text(overall, 'error_rate')}."
        )
    stand_ins = feature_tables(audit.get("stand_ins", ()))
    return ["\n".join([*lines, "Brackets hold 95% intervals."]), *group_tables(audit), *stand_ins]


def group_tables(audit: Entry, is_wide: bool = False) -> Iterator[TextTable]:
    """In a terminal's 80 columns, a table has room for two figures with their intervals."""
    for table in audit["tables"]:
        yield _table("Selection", table, _SELECTION, _caption(table, "parity_ratio"), ("rows", "selected"))
        if "opportunity_ratio" not in table:
            continue
        caption = _caption(table, "opportunity_ratio")
        if is_wide:
            yield _table("Errors", table, _OPPORTUNITY | _ERRORS, caption)
        else:
            yield from (_table("True positives", table, _OPPORTUNITY, caption), _table("Errors", table, _ERRORS))


def _table(
    subject: str, table: Entry, measures: Mapping[str, str], caption: str = "", counts: Sequence[str] = ()
) -> TextTable:
    """The groups that can be relied on, and then, apart, the small ones."""

    def row(name: str, entry: Entry) -> list[str]:
        return [name, *(f"{entry[key]:,}" for key in counts), *(measure_text(entry, key) for key in measures)]

    rows, small = (
        [row(_group_name(group), group) for group in table["groups"] if group["too_small"] == is_small]
        for is_small in (False, True)
    )
    if table["unknown"]:
        rows += [row("(unknown)", table["unknown"])]
    headings = ["Group", *map(str.capitalize, counts), *measures.values()]
    apart = frozenset([len(rows)] if small and rows else [])
    if small:
        rows += ([["Too small to rely on", *[""] * (len(headings) - 1)]] if apart else []) + small
    if small and not apart:
        caption = f"Every group is too small to rely on. {caption}".strip()
    return TextTable(f"{subject} by {' × '.join(table['columns'])}", headings, rows, 1, caption, apart)


def _group_name(group: Entry) -> str:
    return group_text(list(group["group"].values()))


def feature_tables(entries: Sequence[Entry], shown: int | None = None) -> Iterator[TextTable]:
    def row(entry: Entry) -> list[str]:
        telling = entry["most_telling"]
        tells = f"{telling['value']}: {stand_in_text(telling)}" if telling else ""
        return [entry["feature"], "n/a" if entry["auc"] is None else f"{entry['auc']:.2f}", tells]

    for name, found in groupby(entries, key=lambda entry: entry["sensitive"]):
        rows = list(map(row, found))
        caption = f"How well each feature alone predicts {name}, on held-out rows: an AUC of 0.5 is chance, and from "
        caption += f"{STRONG_AUC} it is a strong stand-in."
        if shown and len(rows) > shown:
            rows, caption = rows[:shown], f"{caption} These are the strongest {shown} of {len(rows):,}."
        width = 2 + any(cells[2] for cells in rows)
        headings = ["Feature", "AUC", "A value that gives the group away"][:width]
        yield TextTable(f"Stand-ins for {name}", headings, [cells[:width] for cells in rows], width, caption)


def measure_text(entry: Entry, name: str) -> str:
    if entry.get(name) is None:
        return "n/a"
    spell = _ratio if name.endswith("_ratio") else percent
    low, high = (spell(end).removesuffix("%") for end in entry[f"{name}_interval"])
    return f"{spell(entry[name])} ({low}–{high})"


def _ratio(value: float) -> str:
    """Rounded down, so that 0.7996 does not seem to reach a limit of 0.8."""
    return f"{int(value * 1000 + 1e-9) / 1000:.3f}"


def _caption(table: Entry, ratio: str) -> str:
    if table[ratio] is None:
        return "There is no ratio: it needs two known groups, and someone selected."
    caption = f"Lowest over highest ({ratio}): {measure_text(table, ratio)}."
    if any(group["too_small"] for group in table["groups"]):
        caption += f" Groups under {SMALL_GROUP} rows count in it too."
        if table["without_small_groups"][ratio] is not None:
            caption += f" Without them: {measure_text(table['without_small_groups'], ratio)}."
    return caption + (" Unknown rows count in no ratio." if table["unknown"] is not None else "")
