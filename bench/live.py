"""A live run beside a Python loop over ONNX Runtime: latency, CPU use, start-up and memory.

Each contestant is a process that is fed on stdin and timed from outside, by its stdout. It takes
about two and a half minutes, and wants a quiet machine.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from export import export_step
from programs import PROGRAMS, ROOT, call, data_folder, scratch, table
from twin import Twin

DRIVING = ROOT / "models" / "driving.onset"
ONSET: list[object] = [PROGRAMS / "onset", "run", "--frames", "--json"]
PEER: list[object] = [sys.executable, ROOT / "bench" / "live_peer.py", DRIVING]
# Timed frames, of which eight are beyond p99.9, and those before them that are not timed.
FRAMES, WARM_UP = 8000, 100
# The idle seconds before each write. With three contestants, a frame comes every 10 ms or so.
PAUSE = 0.0015
# The rows of the shipped drive in one frame.
ROWS = 4
CAN_RATE, CAN_SECONDS, CAN_TURNS = 1000, 5, 2
STARTS = 11
TOLERANCE = 1e-3
# ONNX Runtime with nothing around it. It also says what it added to Python with NumPy.
FIRST_STEP = """
import sys, time, numpy
def peak(): return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
start, before = time.perf_counter(), peak()
import onnxruntime
settings = onnxruntime.SessionOptions()
settings.intra_op_num_threads = settings.inter_op_num_threads = 1
session = onnxruntime.InferenceSession(sys.argv[1], settings)
session.run(None, {i.name: numpy.zeros(i.shape, "f") for i in session.get_inputs()})
print(time.perf_counter() - start, peak() - before, flush=True)
sys.stdin.read()
"""


class Process:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        self.folder = Path(f"/proc/{process.pid}")
        self.input, self.output = process.stdin.fileno(), process.stdout

    def write(self, data: bytes) -> None:
        os.write(self.input, data)

    def line(self) -> bytes:
        if line := self.output.readline():
            return line
        raise SystemExit("a contestant ended early")

    def frame(self) -> bytes:
        """The next line that is not an event."""
        while b'"p"' not in (line := self.line()):
            pass
        return line

    def cpu_seconds(self) -> float:
        tasks = self.folder.glob("task/*/schedstat")
        return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9

    def peak_bytes(self) -> int:
        return 1024 * int((self.folder / "status").read_text().split("VmHWM:")[1].split()[0])


@contextmanager
def started(*command: object) -> Iterator[Process]:
    # NumPy's idle threads would count against the peer.
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    words, pipe = list(map(str, command)), subprocess.PIPE
    with subprocess.Popen(words, stdin=pipe, stdout=pipe, env=environment) as process:
        try:
            yield Process(process)
        finally:
            process.kill()


def ratios(ours: list[float], theirs: list[float]) -> list[str]:
    return [f"{one / other:.2f}" for one, other in zip(ours, theirs, strict=True)]


def latency(onnx: Path) -> str:
    """From the write of the row that completes a frame, until its result has been read."""
    header, *drive = (ROOT / "models" / "simulated-drive.csv").read_text().splitlines(True)
    values = [row.split(",", 1)[1] for row in drive]
    rows = [
        f"{at / 20:.2f},{values[at % len(values)]}".encode()
        for at in range(ROWS * (WARM_UP + FRAMES) + 1)
    ]
    commands: dict[str, list[object]] = {
        "Onset": [*ONSET, DRIVING, "-"],
        "Python and ONNX Runtime": [*PEER, onnx],
        "The pipes alone, through `cat`": ["cat"],
    }
    times: list[list[float]] = [[] for _ in commands]
    lines: list[list[bytes]] = [[] for _ in commands]
    with ExitStack() as stack:
        processes = [stack.enter_context(started(*command)) for command in commands.values()]
        for process in processes[:2]:
            process.write(header.encode() + rows[0])
        # They take turns at each frame, so that all meet the same noise.
        for last in range(ROWS, len(rows), ROWS):
            for at, process in enumerate(processes):
                is_echo = at == 2
                time.sleep(PAUSE)
                process.write(b"" if is_echo else b"".join(rows[last - ROWS + 1 : last]))
                time.sleep(PAUSE)
                start = time.perf_counter()
                process.write(rows[last])
                line = process.line() if is_echo else process.frame()
                times[at].append(1e6 * (time.perf_counter() - start))
                lines[at].append(line)

    ours, theirs = ([list(json.loads(line)["p"].values()) for line in own] for own in lines[:2])
    if not (error := np.abs(np.subtract(ours, theirs)).max()) <= TOLERANCE:
        raise SystemExit(f"the peer and Onset disagree on p by {error:.1e}")
    figures = [list(np.percentile(own[WARM_UP:], [50, 99, 99.9, 100])) for own in times]
    named = zip(commands, figures, strict=True)
    return table(
        [f"µs, over {FRAMES:,} frames", "p50", "p99", "p99.9", "Longest"],
        [
            *([name, *(f"{figure:.0f}" for figure in own)] for name, own in named),
            ["Onset ÷ Python", *ratios(figures[0], figures[1])],
        ],
    )


def share_of_a_core(command: list[object], frames: list[str]) -> float:
    """Writes each CAN frame by itself at an even pace, as `candump -L` does, stamped as it goes."""
    # One second lets it settle.
    count, first = CAN_RATE * (CAN_SECONDS + 1), CAN_RATE // 2
    lines = [f"({at / CAN_RATE:.6f}) {frames[at]}\n".encode() for at in range(first + count)]
    with started(*command) as process:
        process.write(b"".join(lines[:first]))
        process.frame()
        # Onset takes the burst for a replay until it has waited as long.
        time.sleep(first / CAN_RATE)
        start = time.perf_counter()
        for at, line in enumerate(lines[first:]):
            time.sleep(max(0, start + at / CAN_RATE - time.perf_counter()))
            if at == CAN_RATE:
                before = process.cpu_seconds()
            process.write(line)
        used = process.cpu_seconds() - before
        # It must have kept up.
        while json.loads(process.frame())["t"] < (first + count) / CAN_RATE - 0.4:
            pass
    return used / CAN_SECONDS


def cpu_use(onnx: Path) -> str:
    car = data_folder() / "logs" / "rav4"
    frames = [line.split(" ", 1)[1] for line in (car / "rav4_bus0.log").read_text().splitlines()]
    dbc = car / "toyota_new_mc_pt_generated.dbc"
    profile = ROOT / "firmware-config" / "vehicles" / "toyota-rav4.toml"
    commands: list[list[object]] = [
        [*ONSET, DRIVING, "-", "--dbc", dbc, "--profile", profile],
        [*PEER, onnx, car / "toyota_new_mc_pt_fixed.dbc"],
    ]
    turns = [[share_of_a_core(command, frames) for command in commands] for _ in range(CAN_TURNS)]
    ours, theirs = np.mean(turns, 0)
    return table(
        [f"A RAV4's bus at {CAN_RATE:,} frames a second", "Of one core"],
        [
            ["Onset", f"{ours:.2%}"],
            ["Python, cantools and ONNX Runtime", f"{theirs:.2%}"],
            ["Onset ÷ Python", f"{ours / theirs:.2f}"],
        ],
    )


def start_up(folder: Path) -> str:
    """From the start of the process until its first result, as medians."""
    bundle, onnx = folder / "sensor.onset", folder / "sensor.onnx"
    call("onset", "bench", "--shape=sensor", "--precision=f32", "--seconds=0", "--save", bundle)
    export_step(bundle, onnx)
    row = bytes(4 * Twin(bundle).shape["features"])

    def first_result(*command: object) -> tuple[list[float], bytes]:
        start = time.perf_counter()
        with started(*command) as process:
            process.write(row)
            line = process.line()
            return [time.perf_counter() - start, process.peak_bytes()], line

    turns = []
    for _ in range(STARTS):
        ours = first_result(*ONSET, bundle, "features:-")[0]
        theirs, line = first_result(sys.executable, "-c", FIRST_STEP, onnx)
        turns.append([ours, theirs, [float(line.split()[0]), 1024 * float(line.split()[1])]])
    figures = (np.median(turns, 0) * [1e3, 1e-6]).tolist()
    names = ["Onset", "Python and ONNX Runtime", "Of that, ONNX Runtime alone"]
    named = zip(names, figures, strict=True)
    return table(
        ["Sensor shape, f32", "To the first result, ms", "Peak memory, MB"],
        [
            *([name, *(f"{figure:.1f}" for figure in own)] for name, own in named),
            ["Onset ÷ Python", *ratios(figures[0], figures[1])],
            ["Onset ÷ ONNX Runtime alone", *ratios(figures[0], figures[2])],
        ],
    )


def sections() -> dict[str, str]:
    with scratch() as folder:
        onnx = folder / "driving.onnx"
        export_step(DRIVING, onnx)
        return {"Latency": latency(onnx), "CPU use": cpu_use(onnx), "Start-up": start_up(folder)}
