"""Small float models of tf ops, with seeded weights, for the serving quantizer."""

from collections.abc import Callable

import numpy as np

from litesmith.dialects import tf
from litesmith.dialects.tf import TfBuilder
from litesmith.ir import Block, Function, Module, Return, Type, dtypes


class Net:
    """Builds a model with the input `x` and the output `y`, whose layers are called `layer0`, `layer1`..."""

    def __init__(self, shape):
        self.block = Block([Type.of(dtypes.F32, shape)])
        self.b = TfBuilder(self.block)
        self.x = self.block.arguments[0]
        self.random = np.random.default_rng(0)
        self.count = 0

    def weights(self, *shape, fan_in=1):
        return self.b.constant((self.random.normal(size=shape) / np.sqrt(fan_in)).astype(np.float32))

    def layer(self, kind, x, weights, activation=None, **attrs):
        self.b.location = type(self.b.location)(f"layer{self.count}")
        self.count += 1
        y = self.b.op(kind, x, weights, **attrs)
        y = self.b.op(tf.BiasAdd, y, self.weights(y.shape[-1], fan_in=25))
        y = self.b.op(activation, y) if activation else y
        y.name = self.b.location.name
        return y

    def conv(
        self, x, size, outputs, activation=None, *, kind=tf.Conv2D, stride=1, dilation=1, groups=1, padding="SAME"
    ):
        depth = x.shape[-1] // groups
        fan_in = size * size * (1 if kind is tf.DepthwiseConv2dNative else depth)
        attrs = {"strides": (1, stride, stride, 1), "dilations": (1, dilation, dilation, 1), "padding": padding}
        return self.layer(kind, x, self.weights(size, size, depth, outputs, fan_in=fan_in), activation, **attrs)

    def dense(self, x, outputs, activation=None):
        kind = tf.MatMul if x.rank == 2 else tf.BatchMatMulV2
        return self.layer(kind, x, self.weights(x.shape[-1], outputs, fan_in=x.shape[-1]), activation)

    def finish(self, y):
        self.block.insert(Return([y]))
        function = Function.create("main", self.block)
        function.export_as("serving_default", ["x"], ["y"])
        return Module.create([function])


def conv_net() -> Module:
    net = Net((None, 12, 12, 3))
    y = net.conv(net.x, 3, 16, stride=2)
    scale, offset, mean = (net.weights(16, fan_in=16) for _ in range(3))
    statistics = net.b.add(scale, 1.0), offset, mean, net.b.full([16], 0.8, dtypes.F32)
    y = net.b.relu(net.b.op(tf.FusedBatchNormV3, y, *statistics, is_training=False))
    y = net.b.op(tf.MaxPool, y, ksize=(1, 2, 2, 1), strides=(1, 1, 1, 1), padding="VALID")
    y = net.conv(y, 3, 16, tf.Relu6, dilation=2)
    return net.finish(net.dense(net.b.reshape(y, [-1, 400]), 10))


def depthwise_net() -> Module:
    net = Net((1, 9, 9, 8))
    y = net.conv(net.x, 3, 2, tf.Relu6, kind=tf.DepthwiseConv2dNative, stride=2)
    y = net.conv(y, 1, 64, tf.Relu)
    return net.finish(net.conv(y, 3, 1, kind=tf.DepthwiseConv2dNative, padding="VALID"))


def mlp() -> Module:
    net = Net((None, 40))
    return net.finish(net.dense(net.dense(net.dense(net.x, 64, tf.Relu), 64, tf.Relu), 20))


def attention_block() -> Module:
    net = Net((None, 6, 32))
    b = net.b
    query, key, value = (b.einsum("btd,dhk->bthk", net.x, net.weights(32, 4, 8, fan_in=32)) for _ in range(3))
    scores = b.softmax(b.mul(b.einsum("bthk,bshk->bhts", query, key), 8**-0.5))
    mixed = b.einsum("bthk,hkd->btd", b.einsum("bhts,bshk->bthk", scores, value), net.weights(4, 8, 32, fan_in=32))
    y = b.add(net.x, mixed)
    return net.finish(b.add(y, net.dense(net.dense(y, 64, tf.Relu), 32)))


MODELS: dict[str, Callable[[], Module]] = {
    model.__name__: model for model in (conv_net, depthwise_net, mlp, attention_block)
}
FORMS = [
    (op_set, mode)
    for op_set in ("tf", "xla", "uniform", "stablehlo")
    for mode in ("int8", "dynamic", "weights")
    if (op_set, mode) not in (("uniform", "weights"), ("stablehlo", "dynamic"))
]


def samples_for(module: Module, count: int, seed: int, batch: int = 1) -> list[dict[str, np.ndarray]]:
    shape = [batch if size < 0 else size for size in module.entries[0].arguments[0].type.sizes]
    random = np.random.default_rng(seed)
    return [{"x": random.uniform(-1, 1.5, shape).astype(np.float32)} for _ in range(count)]
