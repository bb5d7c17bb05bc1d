"""The twin as ONNX graphs, and its cached step in ONNX Runtime from Python."""

import io
import itertools
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from history import HISTORY, Window, sizes
from products import Array as Array
from twin import EPSILON, Twin, uncertainties

Step = Callable[[Array], Array]
# The tracing exporter stops at 20. The operators that it writes mean the same in 23.
TRACED_OPSET, OPSET, IR_VERSION = 20, 23, 11


def rms_norm(graph: Any, x: Any, _shape: Any, scale: Any, _epsilon: Any) -> Any:
    return graph.op("RMSNormalization", x, scale, epsilon_f=EPSILON).setType(x.type())


def attention(graph: Any, queries: Any, keys: Any, values: Any, bias: Any, *_: Any) -> Any:
    return graph.op("Attention", queries, keys, values, bias).setType(queries.type())


# Single ONNX operators that the exporter would spell out, or lacks.
OPERATORS: dict[str, Callable[..., Any]] = {
    "aten::rms_norm": rms_norm,
    "aten::scaled_dot_product_attention": attention,
    "aten::asinh": lambda graph, x: graph.op("Asinh", x),
}


class Exported(Twin):
    """The twin in fewer operators. Called with no history, it takes a whole window."""

    fused_attention = False

    def normalise(self, x: Tensor) -> Tensor:
        width = sizes(x)[-1]
        return torch.rms_norm(x, [width], torch.ones(width), EPSILON)

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        if not self.fused_attention:
            return super().attend(queries, keys, values, bias)
        if queries.dim() == 4:
            return scaled_dot_product_attention(queries, keys, values, bias)
        read = scaled_dot_product_attention(queries[None], keys[None], values[None], bias)
        return read.squeeze(0)

    def forward(self, features: Tensor, *cached: Tensor) -> tuple[Tensor, ...]:
        if cached:
            return super().forward(features, *cached)
        alpha = self.alpha(features, Window())
        return alpha, uncertainties(alpha)

    def graph(self, frames: int | None) -> onnx.ModelProto:
        """Takes this many frames with a cached history, or if none a whole window without."""
        features = self.weights["input.mean"].repeat(frames or HISTORY, 1)
        inputs, written = (features, *(self.fresh_history() if frames else ())), io.BytesIO()
        for name, operator in OPERATORS.items():
            torch.onnx.register_custom_op_symbolic(name, operator, TRACED_OPSET)  # type: ignore[attr-defined]
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(self, inputs, written, dynamo=False, opset_version=TRACED_OPSET)  # type: ignore[arg-type]
        model = onnx.load_from_string(written.getvalue())
        model.opset_import[0].version, model.ir_version = OPSET, IR_VERSION
        # Shapes are not inferred past the operators above, and the runtimes plan best with them.
        for output, tensor in zip(model.graph.output, self.forward(*inputs), strict=True):
            output.type.CopyFrom(
                onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, tensor.shape)
            )
        return model


def export_step(bundle: Path, path: Path) -> tuple[Tensor, ...]:
    """Writes the bundle's cached step in f32, and returns the fresh history that it starts from."""
    twin = Exported(bundle)
    onnx.save(twin.graph(1), path)
    return twin.fresh_history()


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
