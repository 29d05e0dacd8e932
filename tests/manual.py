"""Running the examples in the manual. `python tests/manual.py [PAGE ...]` rewrites the output that they show.

A page runs from top to bottom, in a folder that holds only configs/ and sample_data/.

| Block | What happens |
|---|---|
| `sh` | Its lines that start with one of `_PROGRAMS` run. One that should fail ends in `# exits with 5`. |
| `python` | It runs, with the names of the page's earlier blocks. |
| `text`, directly after either | What that printed. A line `...` stands for any lines. |
| `console` | Lines that start with `$ ` run, and what each prints follows it. |
| `yaml title=job.yaml`, in any language | It is written to that file. |
| Any, below a line `<!-- not run -->` | Nothing. |
"""

import difflib
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

from command_line import ROOT
from typer.testing import CliRunner

from linfit.cli.app import app

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_PROGRAMS = ("linfit", "cat", "cp", "cut", "grep", "head", "sed", "tail")
_BLOCK = re.compile(
    r"(?P<skip><!-- not run -->\n+)?^```(?P<language>\w+)(?: title=(?P<file>\S+))?\n(?P<code>(?:(?!```).*\n)*)```\n"
    r"(?:\n*```text\n(?P<output>(?:(?!```).*\n)*)```\n)?",
    re.MULTILINE,
)
_PROMPT = re.compile(r"^\$ (?P<code>(?:.*\\\n)*.*\n)(?P<output>(?:(?!\$ ).*\n)*)", re.MULTILINE)
_TIME = re.compile(r"[\d.,]+ (ms|s|seconds)\b|\d{4}-\d\d-\d\d[T ][\d:]+ ?(UTC|Z)")
_FRACTION = re.compile(r"((?<![\w.])-?\d[\d,]*(?:\.\d+(?:e[-+]?\d+)?|e[-+]?\d+)|(?<=gap of )0\b|(?<=gap )0\b)")


def refreshed(text):
    """The page with what its examples print in the current folder. Output that is still right stays as it is."""
    for name in ("configs", "sample_data"):
        shutil.copytree(ROOT / name, name, ignore=shutil.ignore_patterns("*.pkl"), dirs_exist_ok=True)
    names = {}

    def block(match):
        if match["skip"]:
            return match[0]
        if match["file"]:
            Path(match["file"]).parent.mkdir(parents=True, exist_ok=True)
            Path(match["file"]).write_text(match["code"], encoding="utf-8")
        elif match["language"] == "console":
            return _with(match, "code", _PROMPT.sub(lambda line: _showing(line, _shell(line["code"])), match["code"]))
        elif match["language"] == "sh":
            return _showing(match, _shell(match["code"]))
        elif match["language"] == "python":
            with redirect_stdout(io.StringIO()) as printed:
                exec(match["code"], names)
            return _showing(match, printed.getvalue())
        return match[0]

    return _BLOCK.sub(block, text)


def _shell(code):
    lines = code.replace("\\\n", "").replace(" && ", "\n").replace(".ci/uv run ", "").splitlines()
    return "".join(_command(line) for line in lines if line.partition(" ")[0] in _PROGRAMS)


def _command(line):
    """linfit runs in this process, which is many times quicker than its own. The shell does the rest."""
    expected = re.search(r"# exits with (\d)", line)
    out = said = ""
    if line.startswith("linfit "):
        command, rest = re.fullmatch(r"linfit (.*?)( (?:\||>>?) .*)?", line).groups()
        done = CliRunner().invoke(app, shlex.split(command, True), env={"COLUMNS": "100"}, catch_exceptions=False)
        assert done.exit_code == int(expected[1] if expected else 0), f"{line}\n{done.output}"
        if rest is None:
            return done.output
        line, out, said = f"cat {rest}", done.stdout, done.stderr
    return said + subprocess.check_output(line, shell=True, input=out, encoding="utf-8")


def _with(match, group, text):
    return match.string[match.start() : match.start(group)] + text + match.string[match.end(group) : match.end()]


def _showing(match, printed):
    if match["output"] is None:
        return match[0]
    lines = [line.rstrip() for line in printed.replace(os.getcwd() + os.sep, "").rstrip().splitlines()]
    shown = match["output"].splitlines()
    # What follows the output in a console block, to set it apart from the next command.
    spacing = match["output"].endswith("\n\n") or shown == [""]
    lines = _abridged(lines, shown[: len(shown) - spacing]) + [""] * spacing
    is_current = len(lines) == len(shown) and all(map(_same, lines, shown))
    return match[0] if is_current else _with(match, "output", "".join(f"{line}\n" for line in lines))


def _abridged(lines, shown):
    """Each run of shown lines between two `...` gives way to the printed run that is most like it."""
    cut = next((place for place, line in enumerate(shown) if line.strip() == "..."), None)
    if cut is None:
        return lines
    head, lines, rest = [*lines[:cut], shown[cut]], lines[cut:], shown[cut + 1 :]
    run = next((rest[:place] for place, line in enumerate(rest) if line.strip() == "..."), None)
    if run is None:
        return head + lines[max(len(lines) - len(rest), 0) :]

    def likeness(start):
        pairs = zip(lines[start:], run, strict=False)
        return sum(_same(a, b) or difflib.SequenceMatcher(None, a, b).ratio() for a, b in pairs)

    return head + _abridged(lines[max(range(len(lines)), key=likeness, default=0) :], rest)


def _same(one, other):
    """But for times, the widths of columns, and the last digits of fractions, which vary by processor."""
    a, b = (_FRACTION.split(re.sub(r"([ ─])+", r"\1", _TIME.sub("", line)).strip()) for line in (one, other))
    return a[::2] == b[::2] and all(map(_close, a[1::2], b[1::2]))


def _close(one, other):
    digits, _, exponent = one.partition("e")
    last_digit = 10.0 ** (int(exponent or 0) - len(digits.partition(".")[2])) * ("." in digits)
    a, b = (float(text.replace(",", "")) for text in (one, other))
    return abs(a - b) <= max(1.01 * last_digit, 1e-6 * abs(a), 1e-7)


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            before = page.read_text(encoding="utf-8")
            try:
                after = refreshed(before)
            except AssertionError as error:
                print(f"{page.name} fails at: {error}")
                continue
        if after != before:
            page.write_text(after, encoding="utf-8")
            print(f"Rewrote {page.name}.")
