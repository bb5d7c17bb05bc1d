"""What .ci/interfaces has built, and how to call and compare it."""

import json
import subprocess
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
BUILT = ROOT / "target" / "interfaces"
ONSET = ROOT / "target" / "release" / "onset"
MODEL = ROOT / "models" / "driving.onset"
DRIVE = ROOT / "models" / "simulated-drive.csv"


def run(*command, **options):
    """What a command that succeeds prints."""
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, timeout=200, **options)
    assert done.returncode == 0, f"{words}: {done.stdout[-2000:]}{done.stderr}"
    return done.stdout


@contextmanager
def start(*command, **options):
    """A process that is waited for at the end, and killed if the test fails or hangs."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    process = subprocess.Popen([str(word) for word in command], text=True, **pipes | options)
    watchdog = threading.Timer(60, process.kill)
    watchdog.start()
    try:
        with process:
            try:
                yield process
            except BaseException:
                process.kill()
                raise
    finally:
        watchdog.cancel()


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.005)
    return found


def narrowed(line):
    """`onset run` prints 32-bit floats, so all but times are compared as those, to the last bit."""

    def narrow(name, value):
        if isinstance(value, dict):
            return narrowed(value)
        is_number = isinstance(value, (int, float)) and not isinstance(value, bool)
        return float(np.float32(value)) if is_number and name != "t" else value

    return {name: narrow(name, value) for name, value in line.items()}


def json_lines(text):
    return [narrowed(json.loads(line)) for line in text.splitlines()]


def split(lines):
    """The frames, and the events."""
    return [[line for line in lines if (line["type"] == "frame") == kind] for kind in (True, False)]


def of_tables(frames, events):
    """Two DataFrames, as `split` gives the same results."""

    def frame(row):
        p = {name[2:]: row.pop(name) for name in list(row) if name.startswith("p_")}
        return narrowed({"type": "frame", "p": p, **row})

    rows = [row.dropna().to_dict() for _, row in events.iterrows()]
    return [[frame(row) for row in frames.to_dict("records")], [narrowed(row) for row in rows]]


def states(lines):
    """For each frame: the frame, and the open action and abnormality once its events are in."""
    found, action, abnormal = [], "background", False
    for line in lines:
        if line["type"] == "frame":
            found.append(None)
            frame = line
        elif line.get("reason") == "end_of_input":
            break
        action = {"start": line.get("action"), "end": "background"}.get(line["type"], action)
        abnormal = line["abnormal"] if line["type"] == "abnormal" else abnormal
        found[-1] = (frame, action, abnormal)
    return found
