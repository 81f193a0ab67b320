"""Write a segment as an ONNX graph of standard operators, in fp32, bf16 or int8."""

from typing import Any

import ml_dtypes
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from chemscribe_export.checkpoint import Floats
from chemscribe_export.folder import Shape
from chemscribe_export.segments import FeedForward, Segment
from chemscribe_kernels.int8_weights import quantise

_OPSET, _IR_VERSION = 17, 8


def build_graph(name: str, segment: Segment, shape: Shape, precision: str) -> onnx.ModelProto:
    """Inputs `x` and `attended`, outputs `out` and `residual`, all [rows, width] in float32.

    A stack's first segment leaves the residual stream alone, and has only `x` and `out`.
    """
    builder = _Builder(shape, precision)
    width = len(segment.gain)
    x, inputs = "x", {"x": width}
    outputs = {"out": width if segment.projection is None else segment.projection.shape[1]}
    if segment.output is not None:
        x = builder.node("output", "Add", x, builder.linear("output", "attended", segment.output))
        if segment.feed_forward:
            x = builder.node(
                "feed_forward", "Add", x, builder.feed_forward(x, segment.feed_forward)
            )
        builder.nodes.append(helper.make_node("Identity", [x], ["residual"], "residual"))
        inputs["attended"], outputs["residual"] = len(segment.output), width
    out = builder.norm("norm", x, segment.gain)
    if segment.projection is not None:
        out = builder.linear("projection", out, segment.projection)
    builder.nodes.append(helper.make_node("Identity", [out], ["out"], "out"))

    def declare(widths: dict[str, int]) -> list[onnx.ValueInfoProto]:
        return [
            helper.make_tensor_value_info(n, TensorProto.FLOAT, ["rows", w])
            for n, w in widths.items()
        ]

    graph = helper.make_graph(
        builder.nodes, name, declare(inputs), declare(outputs), builder.constants
    )
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION
    )


class _Builder:
    def __init__(self, shape: Shape, precision: str) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._shape, self._precision = shape, precision

    def node(
        self, path: str, operator: str, *inputs: str | float | np.ndarray, **attributes: Any
    ) -> str:
        """Add a node named for its place. Inputs that are not names become constants."""
        name = f"{path}/{operator}_{len(self.nodes)}"
        names = []
        for i, value in enumerate(inputs):
            names.append(value if isinstance(value, str) else f"{name}/{i}")
            if not isinstance(value, str):
                array = np.asarray(value, np.float32 if isinstance(value, float) else None)
                self.constants.append(numpy_helper.from_array(array, names[-1]))
        self.nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    def norm(self, path: str, x: str, gain: Floats) -> str:
        mean = self.node(path, "ReduceMean", self.node(path, "Mul", x, x), axes=[1])
        root = self.node(path, "Sqrt", self.node(path, "Add", mean, self._shape.epsilon))
        return self.node(path, "Mul", self.node(path, "Div", x, root), gain)

    def linear(self, path: str, x: str, weights: Floats) -> str:
        if self._precision == "fp32":
            return self.node(path, "MatMul", x, weights)
        if self._precision == "bf16":
            # Only the products: providers' bf16 coverage of other operators has gaps.
            narrow = self.node(path, "Cast", x, to=TensorProto.BFLOAT16)
            product = self.node(path, "MatMul", narrow, weights.astype(ml_dtypes.bfloat16))
            return self.node(path, "Cast", product, to=TensorProto.FLOAT)
        # A scale for each row. DynamicQuantizeMatMul takes one for the batch, which would make an
        # answer depend on its batch-mates.
        peak = self.node(path, "ReduceMax", self.node(path, "Abs", x), axes=[1])
        scale = self.node(path, "Div", self.node(path, "Max", peak, 1e-20), 127.0)
        zero = np.array(128, np.uint8)
        rounded = self.node(path, "QuantizeLinear", self.node(path, "Div", x, scale), 1.0, zero)
        integers, column_scales = quantise(weights)
        sums = self.node(path, "MatMulInteger", rounded, integers, zero)
        product = self.node(path, "Cast", sums, to=TensorProto.FLOAT)
        return self.node(path, "Mul", self.node(path, "Mul", product, column_scales), scale)

    def feed_forward(self, x: str, weights: FeedForward) -> str:
        path = "feed_forward"
        normed = self.norm(f"{path}/norm", x, weights.gain)
        if self._shape.gated:
            a, b = (self.linear(f"{path}/up", normed, half) for half in np.hsplit(weights.up, 2))
            hidden = self.node(path, "Mul", self._gelu(f"{path}/gelu", a), b)
        else:
            hidden = self.node(path, "Relu", self.linear(f"{path}/up", normed, weights.up))
        return self.linear(f"{path}/down", hidden, weights.down)

    def _gelu(self, path: str, x: str) -> str:
        """The tanh form, written as x * sigmoid(x * (a * x**2 + b))."""
        square = self.node(path, "Mul", self.node(path, "Mul", x, x), 0.0713548163)
        inner = self.node(path, "Mul", self.node(path, "Add", square, 1.5957691216), x)
        return self.node(path, "Mul", self.node(path, "Sigmoid", inner), x)
