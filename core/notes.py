"""Notes as the Python interface gives them."""

import warnings
from collections.abc import Iterable

from linfit.models.errors import LinfitWarning, Note


def issue_warnings(notes: Iterable[Note], stacklevel: int = 2) -> None:
    """Warn of each note that is a warning. `stacklevel` counts as if the caller called `warnings.warn` itself."""
    for note in notes:
        if note.warning:
            warnings.warn(note.text, LinfitWarning, stacklevel=stacklevel + 1)
