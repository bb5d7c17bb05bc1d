"""The twin as an ONNX graph, and its cached step in ONNX Runtime from Python."""

import itertools
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray
from torch import Tensor

from twin import Twin

Array = NDArray[np.float32]
Step = Callable[[Array], Array]


def export_step(bundle: Path, path: Path) -> tuple[Tensor, ...]:
    """Writes the bundle's cached step in f32, and returns the fresh history that it starts from."""
    twin = Twin(bundle)
    history = twin.fresh_history()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(twin, (twin.weights["input.mean"][None], *history), path, dynamo=False)
    return history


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
