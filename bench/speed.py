"""One step on one thread: Onset beside ONNX Runtime and PyTorch, on the same cached student.

Every engine's probabilities are compared with the bundle's golden vectors first, which also makes
the PyTorch twin an independent check of the runtime. Bundles that are named are timed as well.
"""

import itertools
import json
import logging
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from numpy.typing import NDArray
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import Tensor

from programs import call, table
from twin import QUANTISED, Twin

Array = NDArray[np.float32]
Step = Callable[[Array], Array]
ROUNDS = 5
SECONDS = 0.4
TOLERANCE = 2e-3


def torch_step(model: Callable[..., tuple[Tensor, ...]], history: tuple[Tensor, ...]) -> Step:
    def step(features: Array) -> Array:
        nonlocal history
        outputs = model(torch.from_numpy(features), *history)
        history = outputs[2:]
        return outputs[0].numpy()

    return step


def onnx_step(path: Path, history: tuple[Tensor, ...]) -> Step:
    """The buffers are bound once and swap roles each step, so that Python adds only one call."""
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = settings.inter_op_num_threads = 1
    settings.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, settings)
    inputs, outputs = session.get_inputs(), session.get_outputs()
    frame = np.zeros(inputs[0].shape, np.float32)
    shapes = session.run(
        None,
        {i.name: a for i, a in zip(inputs, [frame, *(h.numpy() for h in history)], strict=True)},
    )
    results = [np.zeros_like(result) for result in shapes[:2]]
    states = [[rows.numpy().copy() for rows in history] for _ in range(2)]
    bindings = [session.io_binding() for _ in states]
    for binding, old, new in zip(bindings, states, states[::-1], strict=True):
        for value, array in zip(inputs, [frame, *old], strict=True):
            binding.bind_ortvalue_input(value.name, onnxruntime.OrtValue.ortvalue_from_numpy(array))
        for value, array in zip(outputs, [*results, *new], strict=True):
            binding.bind_ortvalue_output(
                value.name, onnxruntime.OrtValue.ortvalue_from_numpy(array)
            )
    turns = itertools.cycle(zip(bindings, states, strict=True))

    def step(features: Array) -> Array:
        frame[:] = features
        session.run_with_iobinding(next(turns)[0])
        result: Array = results[0]
        return result

    return step


def peers(twin: Twin, folder: Path) -> dict[str, Step]:
    history = twin.fresh_history()
    example = (twin.weights["input.mean"][None], *history)
    plain, quantised = folder / "f32.onnx", folder / "int8.onnx"
    torch.onnx.export(twin, example, plain, dynamo=False)
    products = [node.name for node in onnx.load(plain).graph.node if node.op_type == "MatMul"]
    quantize_dynamic(
        plain, quantised, per_channel=True, weight_type=QuantType.QInt8, nodes_to_quantize=products
    )
    layers = sum(name.startswith(QUANTISED) and name.endswith("weight") for name in twin.weights)
    if sum(node.op_type == "MatMulInteger" for node in onnx.load(quantised).graph.node) != layers:
        raise SystemExit("ONNX Runtime did not quantise the layers that Onset does")
    compiled = torch.compile(twin, fullgraph=True, options={"freezing": True, "cpp_wrapper": True})
    return {
        "ONNX Runtime f32": onnx_step(plain, history),
        "ONNX Runtime int8": onnx_step(quantised, history),
        "PyTorch eager": torch_step(twin, history),
        "PyTorch compiled": torch_step(compiled, history),
    }


def disagreement(alpha: Array, expected: Array) -> tuple[float, float]:
    """The largest difference in a probability, and the largest relative one in α."""
    p, q = (a / a.sum(1, keepdims=True) for a in (alpha, expected))
    return float(abs(p - q).max()), float(abs(alpha / expected - 1).max())


def median_microseconds(step: Step, features: Array) -> float:
    times, end = [], time.perf_counter() + SECONDS
    for row in itertools.cycle(features):
        start = time.perf_counter()
        step(row)
        times.append(time.perf_counter() - start)
        if start > end:
            break
    return 1e6 * float(np.median(times))


def compare(name: str, model: list[object], folder: Path) -> list[list[str]]:
    def onset(precision: str, *more: object) -> float:
        printed = call("onset", "bench", *model, "--precision", precision, "--json", *more)
        return float(json.loads(printed)["p50_us"])

    for precision in ("f32", "int8"):
        onset(precision, "--seconds", 0, "--save", folder / f"{precision}.onset")
    twin = Twin(folder / "f32.onset")
    features, expected = twin.golden_features()[:, None].numpy(), twin.golden["alpha"].numpy()
    steps = peers(twin, folder)
    errors = {
        "Onset f32": (0.0, 0.0),
        "Onset int8": disagreement(Twin(folder / "int8.onset").golden["alpha"].numpy(), expected),
    }
    for engine, step in steps.items():
        errors[engine] = disagreement(
            np.concatenate([step(row).copy() for row in features]), expected
        )
        if "int8" not in engine and errors[engine][1] > TOLERANCE:
            raise SystemExit(f"{name}: {engine} and Onset disagree on α by {errors[engine][1]:.1e}")

    rounds: dict[str, list[float]] = {engine: [] for engine in errors}
    for _, engine in itertools.product(range(ROUNDS), rounds):
        timed = (
            median_microseconds(steps[engine], features)
            if engine in steps
            else onset(engine[6:], "--seconds", SECONDS)
        )
        rounds[engine].append(timed)
    times = {engine: float(np.median(timed)) for engine, timed in rounds.items()}
    fastest_peer = min(times[engine] for engine in steps)
    return [
        [name, engine, f"{timed:.1f}", f"{fastest_peer / timed:.2f}×", f"{errors[engine][0]:.0e}"]
        for engine, timed in times.items()
    ]


def main() -> None:
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    models: dict[str, list[object]] = {shape: ["--shape", shape] for shape in ("sensor", "paper")}
    models |= {Path(path).stem: [path] for path in sys.argv[1:]}
    rows = []
    for name, model in models.items():
        with tempfile.TemporaryDirectory() as folder:
            rows += compare(name, model, Path(folder))
    print(
        table(
            ["Model", "Engine", "µs a step", "Against the fastest peer", "Largest error in p"], rows
        )
    )


if __name__ == "__main__":
    main()
