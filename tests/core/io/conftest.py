import pytest


@pytest.fixture(autouse=True)
def _in_empty_folder(folder):
    return folder
