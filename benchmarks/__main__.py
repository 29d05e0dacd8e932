"""Run the suites: `python -m benchmarks [--quick] [--write] [SUITE ...]`."""

import argparse
import re
from importlib import import_module
from pathlib import Path

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
# Each is a module with a function `run`, and has a marked section on the page.
SUITES = (
    "quantile",
    "smooth",
    "fair",
    "lowess",
    "rules",
    "glm",
    "additive",
    "scorecard",
    "commands",
    "waits",
    "scale",
    "release",
)
SECTION = re.compile(r"(<!-- suite: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"default: all of {', '.join(SUITES)}")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="small sizes only")
    mode.add_argument("--write", action="store_true", help="put the tables in docs/performance.md")
    arguments = parser.parse_args()
    for suite in arguments.suites or SUITES:
        text = "\n".join(table.markdown() for table in import_module(f"benchmarks.{suite}").run(arguments.quick))
        print(text, flush=True)
        if arguments.write:
            write_section(suite, text)


def write_section(suite: str, text: str) -> None:
    page = PAGE.read_text(encoding="utf-8")
    page = SECTION.sub(lambda match: match[1] + text + match[3] if match[2] == suite else match[0], page)
    PAGE.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
