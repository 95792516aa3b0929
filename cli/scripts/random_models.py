"""Generates small convolutional models with a wide middle, which splitting pays for."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import flatbuffers
import numpy as np
from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

Op = schema.BuiltinOperator
Type = schema.TensorType
T = TypeVar("T")

TYPES = {"float32": Type.FLOAT32, "int8": Type.INT8, "int16": Type.INT16,
         "int32": Type.INT32, "int64": Type.INT64}
SCALES = {"int8": 1 / 32, "int16": 1 / 4096}


class Image(NamedTuple):
    tensor: int
    height: int
    width: int
    depth: int
    zero_point: int


def options(name: str, **fields: float) -> Any:
    table = getattr(schema, f"{name}T")()
    vars(table).update(fields)
    return table


def pack(model: Any) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


class Generator:
    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.dtype = self.pick(["int8", "int8", "int8", "float32", "float32", "int16"])
        self.model, self.main = schema.ModelT(), schema.SubGraphT()
        self.model.version, self.model.subgraphs = 3, [self.main]
        self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []
        self.main.tensors, self.main.operators = [], []

    def pick(self, choices: Sequence[T]) -> T:
        return choices[int(self.random.integers(len(choices)))]

    def tensor(self, shape: Sequence[int], dtype: str, scale: float | None, zero: int = 0) -> int:
        tensor = schema.TensorT()
        tensor.shape, tensor.type = list(shape), TYPES[dtype]
        if scale is not None:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale, tensor.quantization.zeroPoint = [scale], [zero]
        self.main.tensors.append(tensor)
        return len(self.main.tensors) - 1

    def constant(self, values: Any, dtype: str, scale: float | None = None) -> int:
        index = self.tensor(values.shape, dtype, scale)
        self.main.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(values.astype(dtype).tobytes(), np.uint8)
        return index

    def image(self, height: int, width: int, depth: int, zero: int | None = None) -> Image:
        if zero is None:
            zero = self.pick(range(-20, 20)) if self.dtype == "int8" else 0
        tensor = self.tensor([1, height, width, depth], self.dtype, SCALES.get(self.dtype), zero)
        return Image(tensor, height, width, depth, zero)

    def operator(self, code: int, inputs: Sequence[int], output: Image, table: Any = None) -> Image:
        codes = [entry.builtinCode for entry in self.model.operatorCodes]
        if code not in codes:
            codes.append(code)
            self.model.operatorCodes.append(schema.OperatorCodeT())
            vars(self.model.operatorCodes[-1]).update(builtinCode=code, deprecatedBuiltinCode=code)
        operator = schema.OperatorT()
        operator.opcodeIndex = codes.index(code)
        operator.inputs, operator.outputs = list(inputs), [output.tensor]
        if table is not None:
            operator.builtinOptions = table
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(table).__name__[:-1])
        self.main.operators.append(operator)
        return output

    def window(self, x: Image, reach: Sequence[int], strides: Sequence[int],
               same: bool) -> tuple[int, int, dict[str, int]]:
        """The output's height and width, and the options that all windows have."""
        same = same or x.height < reach[0] + 4 or x.width < reach[1] + 2
        height, width = (-(-(size if same else size - span + 1) // stride)
                         for size, span, stride in zip((x.height, x.width), reach, strides))
        padding = schema.Padding.SAME if same else schema.Padding.VALID
        return height, width, {"padding": padding, "strideH": strides[0], "strideW": strides[1]}

    def convolution(self, x: Image, depth: int | None, size: Sequence[int] = (1, 1),
                    strides: Sequence[int] = (1, 1), dilation: int = 1, same: bool = True) -> Image:
        """A depthwise one if `depth` is None."""
        reach = [(taps - 1) * dilation + 1 for taps in size]
        height, width, fields = self.window(x, reach, strides, same)
        fields.update(dilationHFactor=dilation, dilationWFactor=dilation)
        shape = (1, *size, x.depth) if depth is None else (depth, *size, x.depth)
        spread = 1 / math.sqrt(math.prod(size) * (1 if depth is None else x.depth))
        weights = self.random.integers(-127, 128, shape)
        bias = self.random.uniform(-0.2, 0.2, depth or x.depth)
        if self.dtype == "float32":
            operands = [self.constant(weights * spread / 73, "float32"), self.constant(bias, "float32")]
        else:
            scale = SCALES[self.dtype] * spread / 73
            wide = "int32" if self.dtype == "int8" else "int64"
            operands = [self.constant(weights, "int8", spread / 73), self.constant(bias / scale, wide, scale)]
        code, table = ((Op.DEPTHWISE_CONV_2D, options("DepthwiseConv2DOptions", depthMultiplier=1, **fields))
                       if depth is None else (Op.CONV_2D, options("Conv2DOptions", **fields)))
        return self.operator(code, [x.tensor, *operands], self.image(height, width, depth or x.depth), table)

    def strides(self, x: Image) -> list[int]:
        return [self.pick([1, 1, 1, 2, 2, 3]) if size > 14 else 1 for size in (x.height, x.width)]

    def any_convolution(self, x: Image) -> Image:
        size = [self.pick([1, 2, 3, 3, 4, 5]) for _ in range(2)]
        depth = self.pick([None, None, 8, 13, 24])
        return self.convolution(x, depth, size, self.strides(x), self.pick([1, 1, 2]), self.pick([True, False]))

    def pool(self, x: Image) -> Image:
        size = [self.pick([2, 3]) for _ in range(2)]
        height, width, fields = self.window(x, size, self.strides(x), self.pick([True, False]))
        table = options("Pool2DOptions", filterHeight=size[0], filterWidth=size[1], **fields)
        code = self.pick([Op.MAX_POOL_2D, Op.AVERAGE_POOL_2D])
        return self.operator(code, [x.tensor], self.image(height, width, x.depth, x.zero_point), table)

    def padded(self, x: Image) -> Image:
        """A PAD and a convolution. Some of these can be folded, and some only look so."""
        before, after = self.pick([(1, 1), (0, 1), (0, 1), (2, 0), (3, 4)])
        paddings = self.constant(np.array([[0, 0], [before, after], [before, after], [0, 0]]), "int32")
        output = self.image(x.height + before + after, x.width + before + after, x.depth, x.zero_point)
        x = self.operator(Op.PAD, [x.tensor, paddings], output)
        stride = self.pick([1, 2]) if x.height > 14 else 1
        return self.convolution(x, self.pick([None, 16]), (3, 3), (stride, stride), same=False)

    def residual(self, x: Image) -> Image:
        branch = self.convolution(self.convolution(x, 32), None, (3, 3), dilation=self.pick([1, 2]))
        inputs = [x.tensor, self.convolution(branch, x.depth).tensor]
        code, name = self.pick([(Op.ADD, "AddOptions"), (Op.ADD, "AddOptions"), (Op.SUB, "SubOptions")])
        return self.operator(code, inputs, self.image(x.height, x.width, x.depth), options(name))

    def branches(self, x: Image) -> Image:
        parts = [self.convolution(x, 8), self.convolution(x, 8, (self.pick([3, 5]), 3))]
        output = self.image(x.height, x.width, 16)
        for part in parts:
            self.main.tensors[part.tensor].quantization = self.main.tensors[output.tensor].quantization
        table = options("ConcatenationOptions", axis=3)
        return self.operator(Op.CONCATENATION, [part.tensor for part in parts], output, table)

    def scaled(self, x: Image) -> Image:
        """A product with a factor for each channel, which is broadcast over the rows."""
        scale = SCALES.get(self.dtype)
        factors = self.random.uniform(0.5, 1.5, self.pick([(x.depth,), (1, 1, 1, x.depth)]))
        inputs = [x.tensor, self.constant(factors / (scale or 1), self.dtype, scale)]
        return self.operator(Op.MUL, inputs, self.image(x.height, x.width, x.depth), options("MulOptions"))

    def leaky(self, x: Image) -> Image:
        table = options("LeakyReluOptions", alpha=0.3)
        return self.operator(Op.LEAKY_RELU, [x.tensor], self.image(x.height, x.width, x.depth), table)

    def reshaped(self, x: Image) -> Image:
        return self.operator(Op.RESHAPE, [x.tensor], self.image(x.width, x.height, x.depth, x.zero_point))

    def build(self) -> bytes:
        x = self.image(self.pick(range(21, 64)), self.pick(range(16, 33)), self.pick([1, 3, 4, 8]))
        self.main.inputs = [x.tensor]
        x = self.convolution(x, self.pick([16, 24, 32]), (3, 3))
        layers: list[Callable[[Image], Image]] = [
            *[self.any_convolution, self.pool, self.padded, self.residual, self.branches] * 2,
            self.any_convolution, self.scaled, self.leaky, self.reshaped]
        for _ in range(self.pick(range(2, 8))):
            x = self.pick(layers)(x)
        # The last feature map is an output too, since the average would hide a small error.
        features = self.convolution(x, 4)
        height, width, fields = self.window(features, [1, 1], [features.height, features.width], True)
        table = options("Pool2DOptions", filterHeight=features.height, filterWidth=features.width, **fields)
        scores = self.image(height, width, 4, features.zero_point)
        self.operator(Op.AVERAGE_POOL_2D, [features.tensor], scores, table)
        self.main.outputs = [scores.tensor, features.tensor]
        return pack(self.model)
