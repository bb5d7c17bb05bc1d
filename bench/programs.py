"""Where the programs and the data sets are, and how to call them."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = Path(os.environ.get("ONSET_PROGRAMS", ROOT / "target" / "release"))
WORK = Path(os.environ.get("ONSET_WORK", ROOT / "target" / "bench"))
RECIPES = {
    "hapt": ROOT / "models" / "hapt.toml",
    "borealtc": ROOT / "models" / "terrain.toml",
    "harsh": WORK / "harsh" / "recipe.toml",
}


def data_folder() -> Path:
    if "ONSET_DATA" not in os.environ:
        raise SystemExit("set ONSET_DATA to the folder of data sets; see docs/data-sets.md")
    return Path(os.environ["ONSET_DATA"])


def call(program: object, *arguments: object) -> str:
    """Runs `onset` or `onset-train`, and returns what it printed."""
    command = [str(PROGRAMS / str(program)), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stdout


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float


def cost(program: object, *arguments: object) -> Cost:
    """Runs `onset` or `onset-train` with its output discarded."""
    # A child of this process would count its parent's memory, and one of `time` does not.
    command = ["time", "-f", "%M", str(PROGRAMS / str(program)), *map(str, arguments)]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        assert process.stderr
        printed = process.stderr.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status != 0:
        raise SystemExit(f"{' '.join(command)} failed:\n{printed}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, int(printed.split()[-1]) * 1024 / 1e6)


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder to work in, which is removed afterwards."""
    WORK.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        yield Path(folder)


def frames(bundle: Path, *inputs: object) -> list[dict[str, Any]]:
    """The frame lines of `onset run`."""
    printed = call("onset", "run", bundle, *inputs, "--frames", "--json")
    lines = map(json.loads, printed.splitlines())
    return [line for line in lines if line["type"] == "frame"]


def table(header: list[str], rows: list[list[str]]) -> str:
    """A Markdown table."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def fitted(name: str, seed: int = 0, unseen: list[str] | None = None) -> Path:
    """A bundle with default settings. One that this build made earlier is kept."""
    bundle = WORK / "-".join([name, str(seed), *(unseen or [])[:1]])
    bundle = bundle.with_suffix(".onset")
    if not bundle.exists() or bundle.stat().st_mtime < (PROGRAMS / "onset-train").stat().st_mtime:
        cut = ["--unseen", ",".join(unseen)] if unseen else []
        call("onset-train", "fit", RECIPES[name], "--out", bundle, "--seed", seed, *cut)
    return bundle


def options(description: str | None) -> argparse.Namespace:
    """The command line that the accuracy benchmarks share."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--sets", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--part", choices=["validation", "test"], default="test")
    return parser.parse_args()
