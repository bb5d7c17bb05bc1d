"""Runs every speed benchmark, and writes their tables into docs/speed.md.

Name some of them to run only those. docs/speed.md says what has to be built and installed first.
"""

import argparse
import importlib
import re
from concurrent.futures import ProcessPoolExecutor

from programs import ROOT

PAGE = ROOT / "docs" / "speed.md"
# Each one's module, and its function that gives tables by name.
BENCHMARKS = {
    "engines": ("speed", "sections"),
    "live": ("live", "sections"),
    "commands": ("commands", "sections"),
    "interfaces": ("interfaces", "sections"),
    "reading": ("reading", "sections"),
    "video": ("video", "sections"),
    "backbones": ("backbones", "sections"),
    "training": ("training", "sections"),
    "fits": ("training", "fits"),
}


def measure(module: str, function: str) -> dict[str, str]:
    tables: dict[str, str] = getattr(importlib.import_module(module), function)()
    return tables


def place(name: str, table: str) -> None:
    """Replaces the table that follows the page's comment of this name."""
    pattern = rf"(<!-- {re.escape(name)} -->\n\n)(\|.*\n)*"
    page, count = re.subn(pattern, lambda found: f"{found[1]}{table}\n", PAGE.read_text())
    if count != 1:
        raise SystemExit(f"{PAGE} needs one line <!-- {name} -->")
    PAGE.write_text(page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    names = parser.parse_args().names or list(BENCHMARKS)
    if unknown := set(names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {min(unknown)}")
    # A process for each, so that none inherits another's threads, memory or choice of cores.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for chosen in names:
            for name, table in pool.submit(measure, *BENCHMARKS[chosen]).result().items():
                print(f"{name}\n\n{table}\n", flush=True)
                place(name, table)


if __name__ == "__main__":
    main()
