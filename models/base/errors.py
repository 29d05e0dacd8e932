"""What linfit tells its user: errors, each with the exit code it maps to, and notes."""

import difflib
import warnings
from collections.abc import Iterable
from dataclasses import dataclass


class LinfitError(Exception):
    """An error whose message says where, what, and what to do."""

    exit_code = 1


class ConfigError(LinfitError, ValueError):
    """A bad command line, config or option."""

    exit_code = 2


class DataError(LinfitError, ValueError):
    """Bad data or a bad model file."""

    exit_code = 3


class SolverError(LinfitError, RuntimeError):
    """The solver could not reach its tolerance."""

    exit_code = 4


class RequirementError(LinfitError):
    """A `require` limit was missed, or a verification found a difference."""

    exit_code = 5


class LinfitWarning(UserWarning):
    """The category under which the Python interface issues warnings."""


@dataclass(frozen=True)
class Note:
    """Something worth knowing about a run. Only warnings are shown under `--quiet`."""

    text: str
    warning: bool = False
    quotes_data: bool = False  # it names values that the table may not show, so the model file leaves it out


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name that `name` is a slip for, or lists them when it is close to none."""
    choices, typed = list(valid), name.casefold()[:200]
    allowed = 1 if len(typed) < 8 else 2
    near = (choice for choice in choices if abs(len(choice) - len(typed)) <= allowed)
    slips, nearest = min(((_slips(typed, choice.casefold()), choice) for choice in near), default=(allowed + 1, ""))
    if slips <= allowed and slips < max(len(typed), len(nearest)):
        return f"Did you mean {nearest!r}?"
    return f"Choose from: {listed(choices, limit=30)}."


def _slips(typed: str, meant: str) -> int:
    """The letters that were added, left out or mistyped. Two that changed places count once."""
    changes = (change for change in difflib.SequenceMatcher(None, typed, meant).get_opcodes() if change[0] != "equal")
    count = sum(max(stop - start, end - begin) for _, start, stop, begin, end in changes)
    return 1 if count == 2 and sorted(typed) == sorted(meant) else count


def listed(names: Iterable[str], limit: int = 8) -> str:
    """Names for a message, cut short when there are many."""
    names = list(names)
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def counted(count: int, noun: str) -> str:
    """`1 row`, `1,200 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def issue_warnings(notes: Iterable[Note], stacklevel: int = 2) -> None:
    """Warn of each note that is a warning. `stacklevel` counts as if the caller called `warnings.warn` itself."""
    for note in notes:
        if note.warning:
            warnings.warn(note.text, LinfitWarning, stacklevel=stacklevel + 1)
