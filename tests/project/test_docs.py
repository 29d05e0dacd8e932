import re

import pytest
from command_line import ROOT
from manual import PAGES, refreshed

from linfit.cli.app import app
from linfit.config.reference import reference_page

COUNTING = "```sh\nhead -n 5 numbers.txt\n```\n\n```text\n{}```\n"
NUMBERS = "```text title=numbers.txt\n1.2345 in 3 ms\n20 rows\nc\nd\ne\n```\n\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
@pytest.mark.usefixtures("folder")
def test_the_examples_print_what_the_page_shows(page):
    text = page.read_text(encoding="utf-8")
    assert text == refreshed(text), f"If the change is meant, run: python tests/manual.py {page.relative_to(ROOT)}"
    assert not re.search(r"```text\n\$ ", text), "Commands with their output go in a console block."


@pytest.mark.parametrize(
    ("shown", "right"),
    [
        ("1.2346  in 1.5 s\n...\n", None),
        ("...\nc\n...\ne\n", None),
        ("1.2348 in 3 ms\n...\n", "1.2345 in 3 ms\n...\n"),
        ("...\n21 rows\n...\n", "...\n20 rows\n...\n"),
        ("...\nd\n", "...\ne\n"),
        ("", "1.2345 in 3 ms\n20 rows\nc\nd\ne\n"),
    ],
)
@pytest.mark.usefixtures("folder")
def test_stale_output_is_found_but_times_and_last_digits_may_vary(shown, right):
    assert refreshed(NUMBERS + COUNTING.format(shown)) == NUMBERS + COUNTING.format(right or shown)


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
