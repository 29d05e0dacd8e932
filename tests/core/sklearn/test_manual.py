import re
import shutil

import pytest
from command_line import ROOT


@pytest.mark.parametrize("page", ["python", "moving"])
@pytest.mark.usefixtures("folder")
def test_the_examples_print_what_the_page_shows(page, capsys):
    for name in ("configs", "sample_data"):
        shutil.copytree(ROOT / name, name, ignore=shutil.ignore_patterns("*.pkl"))
    text = (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")
    code, shown = ("".join(re.findall(rf"^```{kind}\n(.*?)^```", text, re.S | re.M)) for kind in ("python", "text"))
    exec(code, {})
    assert capsys.readouterr().out == shown
