"""Times a step through C and Python beside the Rust library. It needs the Python package.

A step is one frame: all its samples in, and its result out. The interfaces take turns on one
core, so that a turn's figures share the machine's state, and the medians are over the turns.
"""

import os
import subprocess
import time
from collections.abc import Callable

import numpy as np
import onset

from programs import PROGRAMS, ROOT, WORK, table

MODEL = ROOT / "models" / "driving.onset"
DRIVE = ROOT / "models" / "simulated-drive.csv"
PREFIX = WORK / "c"
ROUNDS, PASSES = 100, 3


def program(*command: object) -> Callable[[], int]:
    return lambda: int(subprocess.check_output([str(word) for word in command]))


def timed(work: Callable[[], object]) -> Callable[[], int]:
    def once() -> int:
        start = time.perf_counter_ns()
        work()
        return time.perf_counter_ns() - start

    return lambda: min(once() for _ in range(PASSES))


def sections() -> dict[str, str]:
    model = onset.Model(MODEL)
    names = [cell.split(" (")[0] for cell in DRIVE.read_text().split("\n", 1)[0].split(",")]
    drive = np.loadtxt(DRIVE, delimiter=",", skiprows=1, usecols=range(len(names) - 1))
    t, values = drive[:, 0], drive[:, [names.index(name) for name in model.channels]]
    frames = len(model.score(t, values).frames["t"])

    samples = np.zeros(values.shape, [("time", "<i8"), ("channel", "<u4"), ("value", "<f4")])
    samples["time"] = np.round(t * 1e9)[:, None]
    samples["channel"], samples["value"] = np.arange(values.shape[1]), values
    WORK.mkdir(parents=True, exist_ok=True)
    samples.tofile(WORK / "samples")
    subprocess.run([ROOT / "runtime" / "c" / "install", PREFIX], check=True)
    link = [f"-I{PREFIX}/include", f"-L{PREFIX}/lib", f"-Wl,-rpath,{PREFIX}/lib", "-lonset"]
    source = str(ROOT / "bench" / "steps" / "step.c")
    subprocess.run(["cc", "-O2", source, "-o", str(WORK / "step"), *link], check=True)

    detector = onset.Detector(model)
    rows = list(zip(t.tolist(), values.tolist(), strict=True))
    singles = [(at, channel, value) for at, row in rows for channel, value in enumerate(row)]

    def push_rows() -> None:
        for at, row in rows:
            detector.push_row(at, row)
        detector.finish()

    def push_singles() -> None:
        for at, channel, value in singles:
            detector.push(at, channel, value)
        detector.finish()

    arguments = [MODEL, WORK / "samples", PASSES]
    ways = {
        "Rust, `push`": program(PROGRAMS / "examples" / "step", *arguments),
        "C, `onset_push`": program(WORK / "step", *arguments, "each"),
        "C, `onset_push_samples`": program(WORK / "step", *arguments, "batch"),
        "Python, `push_row`": timed(push_rows),
        "Python, `push`": timed(push_singles),
        "Rust, `offline`": program(PROGRAMS / "examples" / "step", *arguments, "offline"),
        "Python, `score`": timed(lambda: model.score(t, values)),
    }
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    turns = np.array([[way() for way in ways.values()] for _ in range(ROUNDS)]) / frames / 1000
    # The last two take a whole recording, and the others a live one.
    rust = turns[:, [0] * (len(ways) - 2) + [-2, -2]]
    medians = np.median([turns, turns - rust, turns / rust - 1], axis=1).T
    lines = [
        [name, f"{step:.2f}", f"{added:+.2f}", f"{share:+.1%}"]
        for name, (step, added, share) in zip(ways, medians, strict=True)
    ]
    return {"Interfaces": table(["Interface", "µs a step", "Added, µs", "Added"], lines)}
