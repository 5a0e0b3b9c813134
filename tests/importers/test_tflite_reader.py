"""Files that LiteRT's own classes write, and ours, read back."""

import contextlib
import io
import zipfile

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as official

from litesmith.dialects.tfl.control import If, While, Yield
from litesmith.dialects.tfl.quantization import quantized_constant
from litesmith.errors import ConversionError
from litesmith.exporters.tflite import tflite_bytes, write_tflite
from litesmith.importers import load
from litesmith.ir import Block, Dense, Quantization, dtypes
from litesmith.ir.verifier import verify
from litesmith.runtime.interpreter import Interpreter
from litesmith.targets import find_target
from support.kernel_probes import RECIPES, Probe, Question
from support.kernel_variants import variant_probes
from support.rules import build, op_names
from support.tflite_files import metadata, operator_names, runner, unpack

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def read(tmp_path):
    paths = (tmp_path / f"{number}.tflite" for number in range(10_000))

    def read(model):
        if isinstance(model, official.ModelT):
            builder = flatbuffers.Builder()
            builder.Finish(model.Pack(builder), b"TFL3")
            model = builder.Output()
        (path := next(paths)).write_bytes(model)
        module = load(path)
        verify(module)
        return module

    return read


def model_of(make):
    return unpack(tflite_bytes(build(make)))


def interpret(module, *inputs):
    return Interpreter(module).call(module.entries[0], inputs)


def test_every_operator_comes_back_as_the_same_bytes(read):
    kernels = find_target().kernels
    probes = [probe for _, probe in variant_probes()]
    for name, recipe in RECIPES.items():
        data, seconds = next(iter((kernels[f"tfl.{name}"].types or {"f32": ()}).items()))
        probes.append(Probe(Question(name, data, next(iter(seconds), None), recipe.rank)))
    for probe in probes:
        data = tflite_bytes(probe.module)
        assert tflite_bytes(read(data)) == data, probe.question


def test_regions_come_back(read):
    def make(g):
        x, step = g.input(2, 3), g.input(2, 3)
        condition, body, then, otherwise = (g.at(Block([x.type] * count)) for count in (1, 1, 0, 0))
        condition.create(Yield, [condition.less(condition.sum(condition.block.arguments[0], [0, 1]), 100)])
        (value,) = body.block.arguments
        then.create(Yield, [then.add(value, step)])
        otherwise.create(Yield, [otherwise.mul(value, 2)])
        small = body.less(body.max(value, [0, 1]), 12)
        body.create(Yield, body.create(If, [small], regions=[then.block, otherwise.block]).results)
        return g.create(While, [x], types=[x.type], regions=[condition.block, body.block]).results

    data = tflite_bytes(build(make))
    module = read(data)
    assert np.array_equal(interpret(module, X, X), [12 * X])
    assert np.array_equal(runner(tflite_bytes(module))(X, X), [12 * X])
    assert operator_names(unpack(tflite_bytes(module))) == operator_names(unpack(data))


def test_large_packed_and_outside_weights(read):
    quant = Quantization(dtypes.I4, (0.5,) * 200, (0,) * 200, block_size=32)
    stored, file = np.random.default_rng(0).integers(-8, 8, (100, 64)), io.BytesIO()
    module = build(
        lambda g: g.fully_connected(g.input(1, 64), quantized_constant(g, Dense.of(stored, dtypes.I4), quant))
    )
    write_tflite(module, file, flatbuffer_limit=0)
    weights = read(file.getvalue()).entries[0].body.results[0].producer.operands[1]
    assert weights.type.quant == quant
    assert np.array_equal(weights.array, stored)


def test_an_old_file_with_no_signature_and_a_shape_in_its_options(read):
    model = model_of(lambda g: g.reshape(g.input(2, 3), [3, 2]))
    graph = model.subgraphs[0]
    model.signatureDefs, model.operatorCodes[0].builtinCode = None, 0
    graph.operators[0].inputs, graph.operators[0].builtinOptions.newShape = [0], [3, 2]
    graph.tensors[0].name, graph.tensors[2].name, graph.tensors[2].shape = "image", "flat", [6]
    module = read(model)
    function = module.entries[0]
    assert (function.signature_key, function.input_names, function.output_names) == (
        "serving_default",
        ["image"],
        ["flat"],
    )
    assert np.array_equal(interpret(module, X)[0], X.reshape(3, 2))


def test_a_block_sparse_constant(read):
    model = model_of(lambda g: g.add(g.input(4, 4), np.ones((4, 4))))
    tensor = model.subgraphs[0].tensors[1]
    model.buffers[tensor.buffer].data = np.arange(1, 13, dtype=np.float32).view(np.uint8)
    tensor.sparsity = official.SparsityParametersT()
    tensor.sparsity.traversalOrder, tensor.sparsity.blockMap = [0, 1, 2, 3], [0, 1]
    tensor.sparsity.dimMetadata = levels = [official.DimensionMetadataT() for _ in range(4)]
    for level in levels:
        level.denseSize = 2
    levels[1].format = official.DimensionType.SPARSE_CSR
    levels[1].arraySegmentsType = levels[1].arrayIndicesType = official.SparseIndexVector.Uint8Vector
    levels[1].arraySegments, levels[1].arrayIndices = official.Uint8VectorT(), official.Uint8VectorT()
    levels[1].arraySegments.values, levels[1].arrayIndices.values = [0, 2, 3], [0, 1, 1]
    dense = [[1, 2, 5, 6], [3, 4, 7, 8], [0, 0, 9, 10], [0, 0, 11, 12]]
    assert interpret(read(model), np.zeros((4, 4), np.float32))[0].tolist() == dense


def test_custom_ops_metadata_and_appended_files_pass_through(read):
    module = build(lambda g: g.relu(g.input(2)))
    module.attrs["tfl.metadata"] = {"TFLITE_METADATA": b"\0\xff", "OfflineMemoryAllocation": b"stale"}
    model = unpack(tflite_bytes(module))
    code = model.operatorCodes[0]
    code.builtinCode = code.deprecatedBuiltinCode = official.BuiltinOperator.CUSTOM
    code.customCode, code.version, model.subgraphs[0].operators[0].customOptions = "Mine", 3, [1, 2, 255]
    file = io.BytesIO(tflite_bytes(read(model)))
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
    module = read(file.getvalue())
    assert op_names(module) == ["custom"]
    data = tflite_bytes(module)
    written = unpack(data)
    assert (written.operatorCodes[0].customCode, written.operatorCodes[0].version) == (b"Mine", 3)
    assert list(written.subgraphs[0].operators[0].customOptions) == [1, 2, 255]
    assert metadata(written).keys() == {"TFLITE_METADATA", "min_runtime_version"}
    assert metadata(written)["TFLITE_METADATA"] == b"\0\xff"
    assert zipfile.ZipFile(io.BytesIO(data)).read("labels.txt") == b"cat\ndog\n"


def test_a_subgraph_that_holds_itself_is_refused(read):
    def make(g):
        x, regions = g.input(2), [Block(), Block()]
        for region in regions:
            g.at(region).create(Yield, [x])
        return g.create(If, [g.input(dtype=dtypes.BOOL)], regions=regions).results

    model = model_of(make)
    operator = model.subgraphs[0].operators[0]
    operator.inputs, operator.builtinOptions.thenSubgraphIndex = [1, 0, 1], 0
    with pytest.raises(ConversionError, match="levels of nesting"):
        read(model)


def test_an_unknown_operator_is_named(read):
    model = model_of(lambda g: g.relu(g.input(2)))
    model.operatorCodes[0].builtinCode = 999
    with pytest.raises(ConversionError, match="code 999"):
        read(model)


@pytest.mark.parametrize("shape", [[0, *[2**31 - 1] * 3], [1] * 65, [-2, 3]])
@pytest.mark.parametrize("has_data", [True, False])
def test_a_constant_of_an_impossible_shape_is_refused(read, shape, has_data):
    model = model_of(lambda g: g.add(g.input(2, 3), X))
    tensor = model.subgraphs[0].tensors[1]
    tensor.shape, tensor.buffer, tensor.isVariable = shape, tensor.buffer * has_data, not has_data
    with pytest.raises(ConversionError, match="impossible shape"):
        read(model)


@pytest.mark.parametrize("scales", [np.float16([np.nan] * 2), np.array([b"a", b"b"], object)])
def test_the_scales_of_blocks_have_to_be_numbers(read, scales):
    quant = Quantization(dtypes.I4, (0.5,) * 2, (0,) * 2, block_size=32)
    weights = Dense.of(np.ones((1, 64)), dtypes.I4)
    model = model_of(
        lambda g: [g.fully_connected(g.input(1, 64), quantized_constant(g, weights, quant)), g.constant(scales)]
    )
    graph = model.subgraphs[0]
    graph.tensors[graph.operators[0].inputs[1]].quantization.details.scales = graph.outputs[1]
    with pytest.raises(ConversionError, match="holds no scales"):
        read(model)


def test_damage_gives_a_message_and_never_a_traceback(read):
    data = tflite_bytes(build(lambda g: g.softmax(g.dense(g.reshape(g.conv(g.input(1, 4, 4, 2)), [1, 48])))))
    for length in (9, 100, len(data) // 2, len(data) - 64):
        with pytest.raises(ConversionError, match="damaged or cut short"):
            read(data[:length])
    random = np.random.default_rng(0)
    for _ in range(600):
        damaged = bytearray(data)
        damaged[random.integers(8, 1300)] = random.choice([0, 1, 2, 4, 127, 255])
        with contextlib.suppress(ConversionError):
            read(damaged)
