"""Rewrites an ONNX graph's linear layers into the forms that runtimes have fast kernels for."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

Array = NDArray[np.float32]
# The layers that Onset quantises, by how their weights' names begin.
QUANTISED = ("body_", "sentinel_", "mask_hidden", "mask_select")


class Builder:
    """Collects a graph's nodes and constants, and names them."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, values: NDArray[Any]) -> str:
        self.constants.append(numpy_helper.from_array(values, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def node(self, operator: str, *inputs: str, outputs: int = 1, **more: Any) -> list[str]:
        names = [f"node{len(self.nodes)}.{at}" for at in range(outputs)]
        self.nodes.append(helper.make_node(operator, inputs, names, **more))
        return names


# Adds the nodes of weight·x, and returns the result's name.
Product = Callable[[Builder, str, Array], str]


def matmul(graph: Builder, x: str, weight: Array) -> str:
    return graph.node("MatMul", x, graph.constant(weight.T))[0]


def int8(graph: Builder, x: str, weight: Array) -> str:
    """What ONNX Runtime's `quantize_dynamic` writes, with a scale for each row."""
    scales = abs(weight).max(1) / np.float32(127)
    rounded = graph.constant(np.rint(weight.T / scales).astype(np.int8))
    small, scale, zero = graph.node("DynamicQuantizeLinear", x, outputs=3)
    zeros = graph.constant(np.zeros(len(scales), np.int8))
    sums = graph.node("MatMulInteger", small, rounded, zero, zeros)
    floats = graph.node("Cast", *sums, to=TensorProto.FLOAT)
    return graph.node("Mul", *floats, *graph.node("Mul", scale, graph.constant(scales)))[0]


def int4(block: int, graph: Builder, x: str, weight: Array) -> str:
    """A scale for each block of a row. The input is rounded to int8 where a runtime can."""
    rows, columns = weight.shape
    block = min(block, 1 << (columns - 1).bit_length())
    # tract and rten have kernels only for whole blocks.
    if spare := -columns % block:
        [x] = graph.node("Pad", x, graph.constant(np.array([0, 0, 0, spare])))
        weight, columns = np.pad(weight, [(0, 0), (0, spare)]), columns + spare
    blocks = weight.reshape(rows, -1, block)
    scales = abs(blocks).max(2) / np.float32(7)
    codes = (np.rint(blocks / scales[..., None]) + 8).astype(np.uint8)
    packed = codes[..., ::2] | codes[..., 1::2] << 4
    sizes = {"K": columns, "N": rows, "bits": 4, "block_size": block, "accuracy_level": 4}
    inputs = x, graph.constant(packed), graph.constant(scales)
    return graph.node("MatMulNBits", *inputs, outputs=1, domain="com.microsoft", **sizes)[0]


PRODUCTS: dict[str, Product] = {
    "int8": int8,
    "int4/32": partial(int4, 32),
    "int4/128": partial(int4, 128),
}


@dataclass(frozen=True)
class Products:
    """How a graph's linear layers are written."""

    # `f32`, or one of `PRODUCTS` for the layers that Onset quantises.
    numbers: str = "f32"
    # Layers with fewer weights stay in f32, where rounding the input costs more than it saves.
    least: int = 0
    # Whether a layer in f32 stays a Gemm, or becomes a MatMul and an Add.
    gemm: bool = True

    def product(self, name: str, size: int) -> Product | None:
        if self.numbers != "f32" and name.startswith(QUANTISED) and size >= self.least:
            return PRODUCTS[self.numbers]
        return None if self.gemm else matmul

    def rewrite(self, model: ModelProto) -> ModelProto:
        old, new = model.graph, Builder()
        stored = {tensor.name: tensor for tensor in old.initializer}
        for node in old.node:
            weight = stored.get(node.input[1]) if node.op_type == "Gemm" else None
            if weight and (product := self.product(weight.name, int(np.prod(weight.dims)))):
                x, name, bias = node.input
                result = product(new, x, numpy_helper.to_array(stored.pop(name)))
                new.nodes.append(helper.make_node("Add", [result, bias], node.output))
            else:
                new.nodes.append(node)
        constants = [*stored.values(), *new.constants]
        graph = helper.make_graph(new.nodes, old.name, old.input, old.output, constants)
        versions = [*model.opset_import, helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=versions, ir_version=model.ir_version)
