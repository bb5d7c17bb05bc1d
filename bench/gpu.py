"""Every check that needs a GPU, from prebuilt programs.

Results against the CPU, compute-sanitizer, timings beside PyTorch with CUDA graphs, and a HAPT fit.
A check that cannot run has failed, and the others still run.
"""

import argparse
import itertools
import json
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from programs import PROGRAMS, RECIPES, ROOT, call, data_folder, frames, table

# What was checked, what was found, and whether that is good. None is a figure with no target.
Finding = tuple[str, str, bool | None]

MODELS = ROOT / "models"
SUBJECTS: dict[str, list[object]] = {
    "driving": [MODELS / "driving.onset"],
    "terrain": [MODELS / "terrain.onset"],
    "sensor shape": ["--shape", "sensor"],
    "paper shape": ["--shape", "paper"],
}
PRECISIONS = ("f32", "int8")
SANITIZERS = ("memcheck", "racecheck", "synccheck", "initcheck")
TOLERANCE = 2e-3
LEAST_SPEED_UP = 2.0
MOST_MICROSECONDS_ON_H100 = 50.0
TIMED_STEPS = 2000
FIT_STEPS = 300
MOST_MAP_LOST = 0.03


def bench(subject: str, precision: str, device: str, *more: object) -> dict[str, Any]:
    options = ["--precision", precision, "--device", device, "--json", *more]
    timings: dict[str, Any] = json.loads(call("onset", "bench", *SUBJECTS[subject], *options))
    return timings


def results(folder: Path) -> Iterator[Finding]:
    for subject, precision in itertools.product(SUBJECTS, PRECISIONS):
        # It refuses to time a device that fails the golden vectors, which are the CPU's results.
        timed = bench(subject, precision, "cuda", "--seconds", 0)
        yield f"Golden vectors, {subject}, {precision}", timed["gpu"], timed["kernel"] == "cuda"
    cpu, gpu = (
        frames(MODELS / "driving.onset", MODELS / "simulated-drive.csv", "--device", device)
        for device in ("cpu", "cuda")
    )
    pairs = list(zip(cpu, gpu, strict=True))
    error = max(abs(a["p"][name] - b["p"][name]) for a, b in pairs for name in a["p"])
    yield f"Largest error in p over {len(pairs)} frames", f"{error:.0e}", error < TOLERANCE


def sanitizer(folder: Path) -> Iterator[Finding]:
    program = shutil.which("compute-sanitizer")
    if program is None:
        raise SystemExit("compute-sanitizer is not on the PATH")
    for tool, subject in itertools.product(SANITIZERS, ("driving", "paper shape")):
        checked = [PROGRAMS / "onset", "bench", *SUBJECTS[subject], "--device=cuda", "--seconds=0"]
        command = [program, "--tool", tool, "--error-exitcode=1", *map(str, checked)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        last = (done.stdout + done.stderr).strip().rpartition("\n")[2]
        yield f"{tool}, {subject}", last.strip("= "), done.returncode == 0


def torch_microseconds(bundle: Path) -> float:
    """The twin's cached step as one CUDA graph, from features on the host to α on the host."""
    import torch

    from twin import Twin

    if not torch.cuda.is_available():
        raise SystemExit("this PyTorch has no GPU")
    torch.set_grad_enabled(False)
    twin = Twin(bundle, "cuda")
    rows, history = twin.golden_features(), [rows.clone() for rows in twin.fresh_history()]
    features, alpha = rows[:1].clone().pin_memory(), twin.golden["alpha"][:1].clone().pin_memory()
    doubts = torch.zeros(1, 3).pin_memory()
    # The warm-up that capture needs must stay off the default stream.
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):  # type: ignore[no-untyped-call]
        for _ in range(3):
            twin.forward(features.cuda(), *history)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = twin.forward(features.to("cuda", non_blocking=True), *history)
        for kept, output in zip([alpha, doubts, *history], outputs, strict=True):
            kept.copy_(output, non_blocking=True)

    def step(row: torch.Tensor) -> float:
        start = time.perf_counter()
        features.copy_(row)
        graph.replay()
        torch.cuda.synchronize()
        return 1e6 * (time.perf_counter() - start)

    for row, expected in zip(rows, twin.golden["alpha"], strict=True):
        step(row)
        if not (alpha / expected - 1).abs().max() < TOLERANCE:
            raise SystemExit("PyTorch's graph fails the golden vectors")
    return sorted(step(rows[at % len(rows)]) for at in range(TIMED_STEPS))[TIMED_STEPS // 2]


def timings(folder: Path) -> Iterator[Finding]:
    medians = {}
    for precision, device in itertools.product(PRECISIONS, ("cpu", "cuda")):
        timed = bench("paper shape", precision, device)
        medians[precision, device] = timed["p50_us"]
        has_target = precision == "int8" and "H100" in timed.get("gpu", "")
        yield (
            f"Paper shape, {precision} on {device}",
            "p50 {p50_us:.1f} µs, p99 {p99_us:.1f}, paced p50 {paced_p50_us:.1f}".format(**timed),
            timed["p50_us"] <= MOST_MICROSECONDS_ON_H100 if has_target else None,
        )
    yield "`auto` at the paper shape", bench("paper shape", "int8", "auto")["kernel"], None
    bench("paper shape", "f32", "cpu", "--seconds", 0, "--save", folder / "paper.onset")
    peer = torch_microseconds(folder / "paper.onset")
    yield "PyTorch f32 with a CUDA graph", f"p50 {peer:.1f} µs", None
    for precision in PRECISIONS:
        ratio = peer / medians[precision, "cuda"]
        yield f"Onset {precision} against it", f"{ratio:.1f}×", ratio >= LEAST_SPEED_UP


def fit(folder: Path) -> Iterator[Finding]:
    data_folder()
    recipe, scores = RECIPES["hapt"], {}
    for device in ("cuda", "cpu"):
        bundle, start = folder / f"{device}.onset", time.perf_counter()
        call(
            "onset-train", "fit", recipe, "--out", bundle, "--steps", FIT_STEPS, "--device", device
        )
        seconds = time.perf_counter() - start
        scored = call("onset-train", "eval", bundle, recipe, "--split", "validation", "--json")
        scores[device] = json.loads(scored)["map"]
        yield f"HAPT fit on {device}", f"mAP {scores[device]:.3f} in {seconds:.0f} s", None
    lost = scores["cpu"] - scores["cuda"]
    yield "mAP lost on the GPU", f"{lost:.3f}", lost <= MOST_MAP_LOST


CHECKS: dict[str, Callable[[Path], Iterator[Finding]]] = {
    check.__name__: check for check in (results, sanitizer, timings, fit)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checks", nargs="+", choices=CHECKS, default=list(CHECKS))
    findings: list[Finding] = []
    for name in parser.parse_args().checks:
        try:
            with tempfile.TemporaryDirectory() as folder:
                for finding in CHECKS[name](Path(folder)):
                    findings.append(finding)
        except (SystemExit, ImportError, OSError, RuntimeError) as error:
            findings.append((name, " ".join(str(error).split()), False))
    verdicts = {True: "passed", False: "FAILED", None: ""}
    rows = [[check, found, verdicts[is_good]] for check, found, is_good in findings]
    print(table(["Check", "Found", "Verdict"], rows))
    if any(is_good is False for _, _, is_good in findings):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
