import re
import shlex
import shutil
from pathlib import Path

import pytest
from command_line import ROOT, run

from linfit.cli.app import app
from linfit.config.reference import reference_page

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUNNABLE = [page for page in PAGES if page.name.startswith(("README", "guide-", "python", "moving"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.stem)
def test_the_commands_and_code_in_a_page_run(page, folder):
    for name in ("configs", "sample_data"):
        shutil.copytree(ROOT / name, name, ignore=shutil.ignore_patterns("*.pkl"))
    lines = (
        "".join(blocks(page, "sh")).replace("\\\n", "").replace(" && ", "\n").replace(".ci/uv run ", "").splitlines()
    )
    commands = [line for line in lines if line.startswith("linfit ")]
    for line in commands:
        expected = re.search(r"# exits with (\d)", line)
        words = shlex.split(line, comments=True)[1:]
        arguments, redirect = (words[:-2], words[-1]) if ">" in words else (words, None)
        done = run(*arguments, code=int(expected[1]) if expected else 0)
        if redirect:
            Path(redirect).write_text(done.out, encoding="utf-8")
    code = "".join(blocks(page, "python"))
    exec(code, {})
    assert commands or code


def test_the_reference_is_current():
    assert (ROOT / "docs" / "reference.md").read_text(encoding="utf-8") == reference_page()


def test_every_command_and_option_is_in_the_manual():
    import typer.main

    manual = (ROOT / "docs" / "commands.md").read_text(encoding="utf-8")
    for name, command in typer.main.get_command(app).commands.items():
        (row,) = [line for line in manual.splitlines() if line.startswith(f"| `linfit {name}")]
        options = [parameter.opts for parameter in command.params if parameter.opts[0].startswith("-")]
        assert [spellings for spellings in options if not any(spelling in row for spelling in spellings)] == []


def test_links_lead_somewhere_and_every_page_is_listed():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
