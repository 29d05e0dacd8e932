"""An audit as tables for people."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from linfit.model.roles import group_text
from linfit.models.base.errors import counted
from linfit.models.group_rates import SMALL_GROUP
from linfit.text import TextTable, percent

Entry = Mapping[str, Any]

_SELECTION = {"selection_rate": "Selection rate", "parity_ratio": "Ratio to highest"}
_OPPORTUNITY = {"true_positive_rate": "True positive rate", "opportunity_ratio": "Ratio to highest"}
_ERRORS = {"false_positive_rate": "False positive rate", "error_rate": "Error rate"}


def audit_summary(audit: Entry) -> list[TextTable | str]:
    overall = audit["overall"]
    lines = [
        f"{audit['decision']} is {audit['positive']} for {overall['selected']:,} of {counted(audit['rows'], 'row')}: "
        f"{_measure(overall, 'selection_rate')}."
    ]
    if audit["outcome"] is not None:
        lines.append(
            f"Against {audit['outcome']} being {audit['outcome_positive']}, "
            f"the error rate is {_measure(overall, 'error_rate')}."
        )
    tables = [table for entry in audit["tables"] for table in _tables(entry)]
    return ["\n".join([*lines, "Brackets hold 95% intervals."]), *tables]


def _tables(table: Entry) -> Iterator[TextTable]:
    title = " × ".join(table["columns"])
    selection = _rows(table, lambda entry: [f"{entry['rows']:,}", f"{entry['selected']:,}"], list(_SELECTION))
    headings = ["Group", "Rows", "Selected", *_SELECTION.values()]
    yield TextTable(f"Selection by {title}", headings, selection, caption=_caption(table, "parity_ratio"))
    if "opportunity_ratio" in table:
        measures = _OPPORTUNITY | _ERRORS
        errors = _rows(table, lambda _: [], list(measures))
        yield TextTable(
            f"Errors by {title}", ["Group", *measures.values()], errors, 1, _caption(table, "opportunity_ratio")
        )


def _rows(table: Entry, counts: Callable[[Entry], list[str]], measures: Sequence[str]) -> list[list[str]]:
    """The groups that can be relied on, and then, apart, the small ones and the unknown."""
    named = [(group_text(list(group["group"].values())), group) for group in table["groups"]]
    large = [(name, group) for name, group in named if not group["too_small"]]
    apart = [(f"{name} (too small)", group) for name, group in named if group["too_small"]]
    apart += [("(unknown)", table["unknown"])] * (table["unknown"] is not None)
    rows = [[name, *counts(entry), *(_measure(entry, key) for key in measures)] for name, entry in large + apart]
    if large and apart:
        rows.insert(len(large), [""] * len(rows[0]))
    return rows


def _measure(entry: Entry, name: str) -> str:
    if entry.get(name) is None:
        return "n/a"
    spell = _ratio if name.endswith("_ratio") else percent
    low, high = entry[f"{name}_interval"]
    return f"{spell(entry[name])} ({spell(low)}–{spell(high)})"


def _ratio(value: float) -> str:
    """Rounded down, so that 0.7996 does not seem to reach a limit of 0.8."""
    return f"{int(value * 1000 + 1e-9) / 1000:.3f}"


def _caption(table: Entry, ratio: str) -> str:
    if table[ratio] is None:
        return "There is no ratio: it needs two known groups, and someone selected."
    caption = f"Lowest over highest ({ratio}): {_measure(table, ratio)}."
    if any(group["too_small"] for group in table["groups"]):
        caption += f" Groups under {SMALL_GROUP} rows are too small to rely on, but count in the ratios."
        if table["without_small_groups"][ratio] is not None:
            caption += f" Without them: {_measure(table['without_small_groups'], ratio)}."
    return caption + " Unknown rows count in no ratio." * (table["unknown"] is not None)
