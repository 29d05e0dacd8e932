"""Opening model files. Each of them names `restore_model` in this module, so it stays here for good."""

import os

from linfit.model.model import Model, restore_model
from linfit.model.pickling import unpickle

__all__ = ["load", "restore_model"]


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model file. Unlike `joblib.load`, this cannot be made to run code."""
    return unpickle(path, restore_model)
