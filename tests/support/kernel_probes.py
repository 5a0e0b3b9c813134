"""One-op models for every builtin operator, in any element type and rank, to ask a runtime what it really takes."""

from typing import NamedTuple

import numpy as np

from litesmith.dialects.tfl import TflBuilder
from litesmith.errors import LitesmithError
from litesmith.exporters.tflite import tflite_bytes
from litesmith.ir import Block, Dense, Function, Module, Quantization, Return, Type, dtypes, op_class
from litesmith.runtime.interpreter import Interpreter
from litesmith.targets.operands import PLAIN_TYPES, QUANTIZED_TYPES


class Question(NamedTuple):
    op: str
    data: str = "f32"
    second: str | None = None
    rank: int | None = None
    index: str = "i32"
    broadcast: bool = False
    computed: bool = False  # Whether indices and sizes arrive at run time.


class Probe:
    """Builds the model for one question, and holds its inputs."""

    def __init__(self, question, build=None):
        self.question = question
        self.builder = TflBuilder(Block())
        self.inputs = []
        self.random = np.random.default_rng(0)
        self.rank = question.rank
        # No two neighbouring axes are alike or broadcast alike, so that a kernel cannot merge them.
        self.shape = (2, 3, 2, 3, 2, 3, 2, 3, 2)[: question.rank]
        self.op = (build or RECIPES[question.op].build)(self)
        results = self.op.results
        self.builder.create(Return, results)
        self.module = Module.create([Function.create("main", self.builder.block)])

    def type(self, shape=None, name=None, scale=None, zero_point=None):
        name = name or self.question.data
        if name in PLAIN_TYPES:
            return Type(PLAIN_TYPES[name], shape)
        storage = QUANTIZED_TYPES[name]
        scale = scale or {2: 2.0, 4: 0.5, 8: 1 / 8}.get(storage.bits, 1 / 1024)
        if zero_point is None:
            zero_point = 1 << (storage.bits - 1) if storage.kind == "uint" else 0
        return Type(storage, shape, Quantization(storage, (scale,), (zero_point,)))

    def values(self, type, low=1, high=3):
        shape = type.static_shape
        if type.dtype is dtypes.BOOL:
            return self.random.random(shape) < 0.6
        if type.dtype is dtypes.STRING:
            return np.array(self.random.choice([b"ab", b"cd"], shape), object)
        if type.dtype.is_integer and not type.quant:
            return np.array(self.random.integers(1, 4, shape), type.dtype.numpy)
        real = np.array(self.random.uniform(low, high, shape))
        return type.quant.quantize(real) if type.quant else real.astype(type.dtype.numpy)

    def input(self, type, values):
        self.inputs.append(np.asarray(values))
        return self.builder.block.add_argument(type)

    def x(self, shape=None, name=None):
        type = self.type(self.shape if shape is None else tuple(shape), name)
        if 0 < type.dtype.bits < 8 or type.dtype is dtypes.BF16 or type == Type(dtypes.STRING, ()):
            # LiteRT's Python interface cannot be given these.
            return self.constant(type, self.values(type))
        return self.input(type, self.values(type))

    def weights(self, *shape, axis=None):
        name = self.question.second or self.question.data
        type = self.type(shape, name, {"qi2": 0.5, "qi4": 1 / 16}.get(name, 1 / 128))
        if axis is not None and type.quant:
            scales = tuple(type.quant.scales[0] * (1 + index) for index in range(shape[axis]))
            type = type.with_quant(type.quant._replace(scales=scales, zero_points=(0,) * len(scales), axis=axis))
        return self.constant(type, self.values(type, -0.45, 0.45))

    def bias(self, x, weights, size):
        if not x.type.quant or not weights.type.quant:
            return self.builder.constant(np.ones(size, x.dtype.numpy))
        storage = dtypes.I64 if x.dtype is dtypes.I16 else dtypes.I32
        scales = tuple(x.type.quant.scales[0] * scale for scale in weights.type.quant.scales)
        quant = Quantization(storage, scales, (0,) * len(scales), 0 if len(scales) > 1 else None)
        return self.constant(Type(storage, (size,), quant), quant.quantize(np.ones(size)))

    def constant(self, type, values):
        kind = op_class("arith.constant")
        return self.builder.create(kind, (), {"value": Dense.of(values, type.dtype)}, types=[type]).result

    def ints(self, values):
        array = np.array(values, PLAIN_TYPES[self.question.index].numpy)
        if not self.question.computed:
            return self.builder.constant(array)
        value = self.input(Type(PLAIN_TYPES[self.question.index], array.shape), array)
        value.content = array  # Micro needs every shape spelt out.
        return value

    def i32(self, values):
        return self.builder.constant(np.array(values, np.int32))

    def pair(self):
        """Two operands, which broadcast on every axis if the question asks for that."""
        if not self.question.broadcast:
            return self.x(), self.x()
        return tuple(self.x(size if axis % 2 == side else 1 for axis, size in enumerate(self.shape)) for side in (0, 1))

    def make(self, *operands, types=None, **attrs):
        return self.builder.create(op_class(f"tfl.{self.question.op}"), operands, attrs, types=types or [self.type()])

    @property
    def job(self):
        return tflite_bytes(self.module), [self.inputs]

    def fault(self, answer):
        """What is wrong with a runtime's answer, if anything. An op with no NumPy meaning only has to run."""
        if isinstance(answer, str):
            return answer
        if self.op.effect:
            return None
        try:
            wanted = Interpreter(self.module).call(self.module.entries[0], self.inputs)
        except LitesmithError:
            return None
        for result, got, want in zip(self.op.results, answer[0], wanted, strict=False):
            if got.shape != want.shape:
                return f"the shape {got.shape} for {want.shape}"
            if result.type.quant:
                agrees = np.allclose(got, want, 0.02, 2 if result.dtype.bits == 8 else 64)
            elif result.dtype.kind in ("float", "complex"):
                agrees = np.allclose(got, want, 0.02, 0.1 if self.question.second else 1e-3)
            else:
                agrees = np.array_equal(got, want)
            if not agrees:
                return "wrong values"
        return None


class Recipe(NamedTuple):
    build: object
    rank: int | None  # The usual one, or None if the op fixes it.
    seconds: tuple[str, ...]
    broadcasts: bool


RECIPES = {}
WEIGHTS = ("f32", "f16", "qi8", "qu8", "qi16", "qi4", "qi2", "i32", "i8")


def _probe(names, rank=2, seconds=(), broadcasts=False):
    def add(build):
        RECIPES.update(dict.fromkeys(names.split(), Recipe(build, rank, seconds, broadcasts)))

    return add


def _fixed_output(p, scale, zero_point):
    if p.question.data == "qi16":
        return [p.type(scale=1 / 32768 if scale < 1 / 16 else 1 / 2048)]
    return [p.type(scale=scale, zero_point=zero_point + 128 * (p.question.data == "qu8"))]


def _bool(p):
    return [p.type(name="bool")]


def _real(p):
    return [p.type(p.shape, "f64" if p.question.data == "c128" else "f32")]


_SAME = {"padding": "SAME", "stride_h": 1, "stride_w": 1}

_probe(
    "abs neg sign square sqrt rsqrt exp log sin cos floor ceil round relu relu6 relu_n1_to_1 relu_0_to_1 elu gelu "
    "hard_swish leaky_relu logical_not zeros_like"
)(lambda p: p.make(p.x()))
_probe("logistic softmax")(lambda p: p.make(p.x(), types=_fixed_output(p, 1 / 256, -128)))
_probe("tanh l2_normalization")(lambda p: p.make(p.x(), types=_fixed_output(p, 1 / 128, 0)))
_probe("log_softmax")(lambda p: p.make(p.x(), types=_fixed_output(p, 1 / 16, 127)))
_probe("real imag complex_abs")(lambda p: p.make(p.x(), types=_real(p)))
_probe(
    "add sub mul div floor_div floor_mod pow maximum minimum squared_difference logical_and logical_or prelu atan2 "
    "bitwise_xor right_shift",
    broadcasts=True,
)(lambda p: p.make(*p.pair(), types=[p.type(p.shape)]))
_probe("equal not_equal less less_equal greater greater_equal", broadcasts=True)(
    lambda p: p.make(*p.pair(), types=_bool(p))
)
_probe("add_n")(lambda p: p.make(p.x(), p.x(), p.x()))
_probe("select")(lambda p: p.make(p.x(name="bool"), p.x(), p.x()))
_probe("select_v2", broadcasts=True)(lambda p: p.make(p.x(name="bool"), *p.pair()))
_probe("cast", seconds=tuple(PLAIN_TYPES))(lambda p: p.make(p.x(), types=[p.type(p.shape, p.question.second)]))
_probe("dequantize", seconds=("f32",))(lambda p: p.make(p.x(), types=[p.type(p.shape, p.question.second)]))
_probe("quantize", seconds=("qi8", "qu8", "qi16", "qi32"))(
    lambda p: p.make(p.x(), types=[(result := p.type(p.shape, p.question.second))], qtype=result)
)
_probe("fake_quant")(lambda p: p.make(p.x(), types=[p.type(p.shape)], min=0.0, max=4.0, num_bits=8, narrow_range=False))
_probe("bucketize")(lambda p: p.make(p.x(), types=[p.type(p.shape, "i32")], boundaries=(1.5, 2.5)))

_probe("sum mean reduce_prod reduce_max reduce_min reduce_all reduce_any")(
    lambda p: p.make(p.x(), p.ints([0, 2][: 1 + (p.rank > 2 and p.question.op != "reduce_prod")]), keep_dims=True)
)
_probe("arg_max arg_min")(lambda p: p.make(p.x(), p.ints(0), types=[p.type(name="i32")]))
_probe("cumsum")(lambda p: p.make(p.x(), p.ints(0)))
_probe("topk_v2")(lambda p: p.make(p.x(), p.ints(1), types=[p.type(s := (*p.shape[:-1], 1)), p.type(s, "i32")]))
_probe("segment_sum")(lambda p: p.make(p.x(), p.ints([0, 0]), types=[p.type((1, *p.shape[1:]))]))
_probe("unsorted_segment_sum unsorted_segment_prod unsorted_segment_max unsorted_segment_min")(
    lambda p: p.make(p.x(), p.ints([1, 0]), p.i32(2), types=[p.type(p.shape)])
)
_probe("where")(lambda p: p.make(p.x(), types=[Type.of(dtypes.I64, [None, p.rank])]))
_probe("unique", None)(
    lambda p: p.make(p.x([4]), types=[p.type(Type.of(dtypes.I32, [None]).dims), p.type((4,), "i32")])
)

_probe("shape")(lambda p: p.make(p.x(), types=[p.type(name=p.question.index)]))
_probe("rank")(lambda p: p.make(p.x(), types=[p.type(name="i32")]))
_probe("reshape")(lambda p: p.make(p.x(), p.ints(p.shape[::-1])))
_probe("expand_dims")(lambda p: p.make(p.x(p.shape[1:]), p.ints(0)))
_probe("squeeze")(lambda p: p.make(p.x((1, *p.shape[1:])), squeeze_dims=(0,)))
_probe("transpose")(lambda p: p.make(p.x(), p.ints(range(p.rank)[::-1])))
_probe("broadcast_to")(lambda p: p.make(p.x(1 if size == 2 else size for size in p.shape), p.ints(p.shape)))
_probe("broadcast_args", None)(lambda p: p.make(x := p.x([2]), x, types=[p.type((2,))]))
_probe("tile")(lambda p: p.make(p.x(), p.ints([2, *[1] * (p.rank - 1)])))
_probe("fill")(lambda p: p.make(p.ints(p.shape), p.x(())))
_probe("range", None)(
    lambda p: p.make(*(p.constant(p.type(()), np.array(n).astype(p.type().dtype.numpy)) for n in (1, 5, 2)))
)
_probe("slice")(lambda p: p.make(p.x(), p.ints([1] * p.rank), p.ints([size - 1 for size in p.shape])))
_probe("strided_slice")(lambda p: p.make(p.x(), p.ints([0] * p.rank), p.ints(p.shape), p.ints([2] * p.rank)))
_probe("dynamic_update_slice")(
    lambda p: p.make(p.x(), p.x(size - 1 for size in p.shape), p.ints([1] * p.rank), types=[p.type(p.shape)])
)
_probe("pad")(lambda p: p.make(p.x(), p.ints([[1, 0]] * p.rank)))
_probe("padv2")(lambda p: p.make(p.x(), p.ints([[1, 0]] * p.rank), p.x(())))
_probe("mirror_pad")(lambda p: p.make(p.x(), p.ints([[1, 0]] * p.rank), mode="REFLECT"))
_probe("reverse_v2")(lambda p: p.make(p.x(), p.ints([p.rank - 1])))
_probe("reverse_sequence")(lambda p: p.make(p.x(), p.ints([3, 2]), types=[p.type(p.shape)], seq_dim=1, batch_dim=0))
_probe("concatenation")(lambda p: p.make(p.x(), p.x(), axis=p.rank - 1))
_probe("pack")(lambda p: p.make(p.x(p.shape[1:]), p.x(p.shape[1:]), axis=p.rank - 1, values_count=2))
_probe("unpack")(lambda p: p.make(p.x(), types=[p.type()] * 2, axis=0, num=2))
_probe("split")(lambda p: p.make(p.ints(0), p.x(), types=[p.type()] * 2, num_splits=2))
_probe("split_v")(lambda p: p.make(p.x(), p.ints([1, 1]), p.i32(0), types=[p.type()] * 2, num_splits=2))
_probe("gather")(lambda p: p.make(p.x(), p.ints([1, 0, 1]), axis=p.rank - 1))
_probe("gather_nd")(lambda p: p.make(p.x(), p.ints([[1], [0], [1]])))
_probe("embedding_lookup", seconds=("f32", "qi8", "qu8", "qi16", "i8", "i32"))(
    lambda p: p.make(p.ints([1, 0]), p.x(s := (*p.shape[:-1], 4)), types=[p.type(s, p.question.second)])
)
_probe("scatter_nd")(lambda p: p.make(p.ints([[1], [0]]), p.x(), p.ints(p.shape), types=[p.type(p.shape)]))
_probe("sparse_to_dense")(
    lambda p: p.make(p.ints([[1] * p.rank]), p.ints(p.shape), p.x([1]), p.x(()), types=[p.type(p.shape)])
)
_probe("one_hot")(lambda p: p.make(p.ints(np.ones(p.shape[1:])), p.i32(3), p.x(()), p.x(()), axis=-1))
_probe("matrix_diag")(lambda p: p.make(p.x(s := p.shape[1:]), types=[p.type((*s, s[-1]))]))
_probe("matrix_set_diag")(lambda p: p.make(p.x(s := (*p.shape[2:], 2, 2)), p.x(s[:-1]), types=[p.type(s)]))
_probe("space_to_depth depth_to_space", None)(lambda p: p.make(p.x([1, 2, 2, 4]), block_size=2))
_probe("space_to_batch_nd batch_to_space_nd", 4)(
    lambda p: p.make(
        p.x([2, *[2] * (p.rank - 2), 3]), p.ints([2, *[1] * (p.rank - 3)]), p.ints([[0, 0]] * (p.rank - 2))
    )
)
_probe("resize_bilinear resize_nearest_neighbor", None)(lambda p: p.make(p.x([1, 2, 3, 2]), p.ints([4, 6])))
_probe("random_uniform random_standard_normal")(
    lambda p: p.make(p.ints(p.shape), types=[p.type(p.shape)], seed=1, seed2=2)
)

_probe("average_pool_2d max_pool_2d l2_pool_2d", None)(
    lambda p: p.make(p.x(s := (1, 3, 3, 2)), types=[p.type(s)], filter_height=2, filter_width=2, **_SAME)
)
_probe("local_response_normalization", None)(
    lambda p: p.make(p.x(s := (1, 2, 2, 4)), types=[p.type(s)], radius=1, bias=1.0, alpha=0.5, beta=0.5)
)
_probe("conv_2d", None, WEIGHTS)(
    lambda p: p.make(x := p.x([1, 3, 3, 4]), w := p.weights(2, 2, 2, 4), p.bias(x, w, 2), **_SAME)
)
_probe("depthwise_conv_2d", None, WEIGHTS)(
    lambda p: p.make(x := p.x([1, 3, 3, 4]), w := p.weights(1, 2, 2, 4), p.bias(x, w, 4), **_SAME)
)
_probe("transpose_conv", None, WEIGHTS)(
    lambda p: p.make(p.ints([1, 3, 3, 2]), w := p.weights(2, 2, 2, 4), x := p.x([1, 3, 3, 4]), p.bias(x, w, 2), **_SAME)
)
_probe("conv_3d", None)(lambda p: p.make(p.x([1, 2, 2, 2, 2]), p.weights(2, 2, 2, 2, 2), None, stride_d=1, **_SAME))
_probe("conv_3d_transpose", None)(
    lambda p: p.make(p.ints(s := [1, 2, 2, 2, 2]), p.weights(2, 2, 2, 2, 2), p.x(s), None, stride_d=1, **_SAME)
)
_probe("fully_connected", seconds=WEIGHTS)(
    lambda p: p.make(x := p.x((*p.shape[:-1], 8)), w := p.weights(4, 8), p.bias(x, w, 4), keep_num_dims=p.rank != 2)
)
_probe("batch_matmul", 3, WEIGHTS)(lambda p: p.make(p.x((*p.shape[:-1], 4)), p.weights(*p.shape[:-2], 4, 2)))
