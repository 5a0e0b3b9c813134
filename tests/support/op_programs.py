"""Small TensorFlow programs with the ops that one call on numbers cannot test: control flow, lists, tables and state.

A program takes `tf` and a module, on which it keeps its state, and returns a function of a float32 [2, 4] tensor.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from litesmith.ir import registry


class Program(NamedTuple):
    make: Callable
    ops: list[str]
    is_random: bool  # Then only the shapes and types of the results are TensorFlow's.


PROGRAMS = {}


def program(ops, *, is_random=False):
    """Registers a program that holds these ops."""

    def add(make):
        PROGRAMS[make.__name__] = Program(make, ops.split(), is_random)

    return add


def weights(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


@program("Assert Case Const If NoOp PartitionedCall PrintV2 StatelessCase StatelessIf StatelessWhile ToBool While")
def control_flow(tf, module):
    module.count = tf.Variable(0.0)

    def run(x):
        def counted():
            return x + module.count.assign_add(1)

        index = tf.cast(x[0, 0] > 0, tf.int32)
        tf.debugging.assert_greater(x[0, 0], -100.0)
        tf.print("", end="")
        return [
            tf.function(tf.sin)(x),
            *(tf.cond(tf.raw_ops.ToBool(input=index), branch, lambda: -x) for branch in (counted, lambda: x)),
            *(tf.switch_case(index, [branch, lambda: -x]) for branch in (counted, lambda: x)),
            *(
                tf.while_loop(lambda i, _: i < 3, lambda i, y, term=term: (i + 1, y + term()), [index, x])[1]
                for term in (counted, lambda: x)
            ),
        ]

    return run


@program("""
    AssignAddVariableOp AssignSubVariableOp AssignVariableOp DisableCopyOnRead ReadVariableOp ResourceGather
    ResourceGatherNd ResourceScatterAdd ResourceScatterDiv ResourceScatterMax ResourceScatterMin ResourceScatterMul
    ResourceScatterNdAdd ResourceScatterNdMax ResourceScatterNdMin ResourceScatterNdSub ResourceScatterNdUpdate
    ResourceScatterSub ResourceScatterUpdate ResourceStridedSliceAssign StatefulPartitionedCall VarHandleOp
    VarIsInitializedOp VariableShape""")
def variables(tf, module):
    module.v = v = tf.Variable(weights(3, 4))

    def run(x):
        tf.raw_ops.DisableCopyOnRead(resource=v.handle)
        seen = [v.assign(v * 0.5) + 0, v.assign_add(v) + 0, v.assign_sub(v * v) + 0, v[1:].assign(x) + 0]
        for kind in ("add", "sub", "max", "min", "mul", "div", "update"):
            seen.append(getattr(v, f"scatter_{kind}")(tf.IndexedSlices(x + len(seen), [2, 0])) + 0)
        for kind in ("add", "sub", "max", "min", "update"):
            seen.append(getattr(v, f"scatter_nd_{kind}")([[0], [1]], x * len(seen)) + 0)
        shape = tf.raw_ops.VariableShape(input=v.handle)
        return [*seen, v.sparse_read([1]), v.gather_nd([[2, 1]]), v.is_initialized(), shape]

    return run


OPTIMIZERS = [op.name.removeprefix("tf.") for op in registry.defined_ops("tf") if "Apply" in op.name]


@program(" ".join(OPTIMIZERS))
def optimizers(tf, module):
    from tensorflow.python.framework import op_def_registry

    module.slots = [tf.Variable(abs(weights(2, 4)) + 9 * n) for n in (0, 3, 0.1, 0.2)]
    settings = {"indices": [1, 0], "global_step": np.int64(2), "lr_power": -0.5, "lr": 0.125}

    def run(x):
        results = []
        for name in OPTIMIZERS:
            starts, slots = [slot.read_value() for slot in module.slots], iter(module.slots)
            given = {
                each.name: next(slots).handle
                if each.type == tf.resource
                else {"grad": x, "delta": x, **settings}.get(each.name, 0.25)
                for each in op_def_registry.get(name).input_arg
            }
            getattr(tf.raw_ops, name)(**given)
            results.append(module.slots[0] + 0)
            for slot, start in zip(module.slots, starts, strict=True):
                slot.assign(start)
        return results

    return run


@program("""
    EmptyTensorList TensorListConcatV2 TensorListElementShape TensorListFromTensor TensorListGather TensorListGetItem
    TensorListLength TensorListPopBack TensorListPushBack TensorListReserve TensorListResize
    TensorListScatterIntoExistingList TensorListScatterV2 TensorListSetItem TensorListSplit TensorListStack""")
def lists(tf, module):
    ops, floats = tf.raw_ops, {"element_shape": [4], "element_dtype": tf.float32}

    def run(x):
        rows = ops.TensorListFromTensor(tensor=x, element_shape=[4])
        pushed = ops.TensorListPushBack(input_handle=ops.EmptyTensorList(max_num_elements=-1, **floats), tensor=x[1])
        reserved = ops.TensorListSetItem(
            input_handle=ops.TensorListReserve(num_elements=3, **floats), index=1, item=x[0]
        )
        whole = [
            pushed,
            ops.TensorListResize(input_handle=rows, size=3),
            ops.TensorListScatterIntoExistingList(input_handle=reserved, tensor=x, indices=[2, 0]),
            ops.TensorListScatterV2(tensor=x, indices=[1, 0], element_shape=[4], num_elements=2),
        ]
        parts = ops.TensorListSplit(tensor=x, element_shape=[1, 4], lengths=np.int64([1, 1]))
        joined = ops.TensorListConcatV2(
            input_handle=parts, element_shape=[1, 4], leading_dims=np.int64([]), element_dtype=tf.float32
        )
        return [
            *(ops.TensorListStack(input_handle=each, **floats) for each in whole),
            ops.TensorListGather(input_handle=rows, indices=[1, 1], **floats),
            ops.TensorListGetItem(input_handle=rows, index=1, **floats),
            ops.TensorListPopBack(input_handle=rows, **floats).tensor,
            ops.TensorListLength(input_handle=pushed),
            ops.TensorListElementShape(input_handle=rows, shape_type=tf.int32),
            joined.tensor,
        ]

    return run


@program("""
    TensorArrayCloseV3 TensorArrayConcatV3 TensorArrayGatherV3 TensorArrayReadV3 TensorArrayScatterV3 TensorArraySizeV3
    TensorArraySplitV3 TensorArrayV3 TensorArrayWriteV3""")
def arrays(tf, module):
    ops = tf.raw_ops

    def run(x):
        handle, flow = ops.TensorArrayV3(size=3, dtype=tf.float32, clear_after_read=False)
        flow = ops.TensorArrayScatterV3(handle=handle, indices=[2, 0], value=x, flow_in=flow)
        rows = {"handle": handle, "flow_in": ops.TensorArrayWriteV3(handle=handle, index=1, value=-x[0], flow_in=flow)}
        other, flow = ops.TensorArrayV3(size=2, dtype=tf.float32)
        flow = ops.TensorArraySplitV3(handle=other, value=x, lengths=np.int64([1, 1]), flow_in=flow)
        results = [
            ops.TensorArrayReadV3(index=1, dtype=tf.float32, **rows),
            ops.TensorArrayGatherV3(indices=[0, 2], dtype=tf.float32, **rows),
            ops.TensorArraySizeV3(**rows),
            ops.TensorArrayConcatV3(handle=other, flow_in=flow, dtype=tf.float32).value,
        ]
        ops.TensorArrayCloseV3(handle=handle)
        return results

    return run


@program("HashTableV2 LookupTableFindV2 LookupTableImportV2 LookupTableSizeV2 MutableHashTableV2")
def tables(tf, module):
    keys = tf.constant([0, 1, -1], tf.int64)
    module.fixed = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, keys + 5), -1)
    module.restored = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 0.0)
    module.restored.insert(keys, weights(3))
    return lambda x: [module.fixed[tf.cast(x, tf.int64)], module.restored[tf.cast(x, tf.int64)], module.fixed.size()]


@program("BlockLSTM BlockLSTMV2 GRUBlockCell LSTMBlockCell")
def fused_cells(tf, module):
    ops, state = tf.raw_ops, weights(2, 3)
    lstm = {"cs_prev": state, "h_prev": -state, "w": weights(7, 12), "b": weights(12)}
    lstm |= dict.fromkeys(("wci", "wcf", "wco"), weights(3))
    gru = {"h_prev": state, "w_ru": weights(7, 6), "w_c": weights(7, 3), "b_ru": weights(6), "b_c": weights(3)}
    return lambda x: [
        *(op(seq_len_max=np.int64(2), x=tf.stack([x, -x]), **lstm).h for op in (ops.BlockLSTM, ops.BlockLSTMV2)),
        ops.LSTMBlockCell(x=x, **lstm).h,
        ops.GRUBlockCell(x=x, **gru).h,
    ]


@program("""
    Dequantize FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel
    QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4""")
def quantization(tf, module):
    ops, limits = tf.raw_ops, {"input_min": -3.0, "input_max": 3.0, "range_given": True}
    return lambda x: [
        ops.FakeQuantWithMinMaxArgs(inputs=x),
        ops.FakeQuantWithMinMaxVars(inputs=x, min=-1.0, max=3.0),
        ops.FakeQuantWithMinMaxVarsPerChannel(inputs=x, min=-abs(weights(4)), max=abs(weights(4)) * 2),
        ops.QuantizeAndDequantizeV2(input=x, **limits),
        ops.QuantizeAndDequantizeV3(input=x, num_bits=8, **limits),
        ops.QuantizeAndDequantizeV4(input=x, **limits),
        ops.Dequantize(input=tf.bitcast(tf.cast(x * 9, tf.int8), tf.qint8), min_range=-1.0, max_range=2.0),
    ]


@program("RngReadAndSkip StatelessRandomGetAlg")
def generator(tf, module):
    module.rng = rng = tf.random.Generator.from_key_counter(7, [2**64 - 5000, 3], "philox")  # It soon carries.

    def run(x):
        key, counter = tf.raw_ops.StatelessRandomGetKeyCounter(seed=rng.make_seeds(1)[:, 0])
        state = {"key": key, "counter": counter, "alg": tf.raw_ops.StatelessRandomGetAlg()}
        noisy = tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, y + rng.normal(tf.shape(y))), [0, x])[1]
        return [noisy, rng.uniform([3], 0, 9, tf.int32), tf.raw_ops.StatelessShuffle(value=x[0], **state)]

    return run


@program("""
    RngSkip StatefulStandardNormalV2 StatefulTruncatedNormal StatefulUniform StatefulUniformFullInt
    StatefulUniformInt""")
def older_generator(tf, module):
    module.state = tf.Variable(np.int64([1, 2, 3]))
    ops = tf.raw_ops

    def run(x):
        state = {"resource": module.state.handle, "algorithm": np.int64(1)}
        ops.RngSkip(delta=np.int64(5), **state)
        laws = ops.StatefulStandardNormalV2, ops.StatefulTruncatedNormal, ops.StatefulUniform
        return [
            *(x + law(shape=[4], **state) for law in laws),
            ops.StatefulUniformFullInt(shape=[3], **state),
            ops.StatefulUniformInt(shape=[3], minval=2, maxval=99, **state),
        ]

    return run


@program(
    "Multinomial RandomShuffle RandomStandardNormal RandomUniform RandomUniformInt TruncatedNormal", is_random=True
)
def random_numbers(tf, module):
    return lambda x: [
        *(x + draw([4]) for draw in (tf.random.normal, tf.random.uniform, tf.random.truncated_normal)),
        tf.random.uniform([3], 0, 2**40, tf.int64),
        tf.random.categorical(x, 3),
        tf.random.shuffle(x),
    ]
