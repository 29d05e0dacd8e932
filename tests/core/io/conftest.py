import pytest
from command_line import train


@pytest.fixture(autouse=True)
def _in_empty_folder(folder):
    return folder


@pytest.fixture
def doubling():
    """A model of y = 2x, which fills a missing x with 2."""
    train({"x": [1, 2, 3, None], "y": [2, 4, 6, 4]}, "LADRegression")
