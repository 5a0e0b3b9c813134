"""The StableHLO quantizer's steps, under upstream's flags."""

from __future__ import annotations

from collections.abc import Iterator

from litesmith.dialects import stablehlo
from litesmith.dialects.tf import TfBuilder
from litesmith.dialects.tf.xla import FROM_CALL, XlaCallModule
from litesmith.errors import UsageError
from litesmith.ir import (
    Block,
    Builder,
    Call,
    ConstantOp,
    Function,
    Module,
    Op,
    Outcome,
    Patterns,
    Return,
    Value,
    define_pass,
    dims,
    rewrite,
)
from litesmith.ir.attributes import UNIT, ShapeAttr, Struct, SymbolRef
from litesmith.ir.cloning import clone, inline_block
from litesmith.passes.canonicalize.control.regions import replace_op
from litesmith.quantize.serving import annotate, swapping, units
from litesmith.quantize.serving.lifting import CALL_MODULE_VERSION
from litesmith.quantize.serving.stablehlo_bodies import StableHloEmitter

_LARGEST_INNER_CONSTANT = 4096  # Elements. A larger one is passed in, so that it can go to the checkpoint.
_LAYOUT = Patterns(stablehlo.HloBuilder)
_TRANSPOSES = Patterns(stablehlo.HloBuilder)


@define_pass("stablehlo-quantize-composite-functions", "tf-stablehlo-quantize-composite-functions")
def quantize_composite_functions(
    module: Module, *, enable_per_channel_quantized_weight: bool = True, merge_fusion_with_dequantize: bool = False
) -> None:
    """Chooses types, and calls a function on them for each unit. The units that stay in float are inlined."""
    chosen = annotate.granularity(enable_per_channel_quantized_weight, True)
    swapping.quantize_units(module, "ptq", "STABLEHLO", chosen, "clamped" if merge_fusion_with_dequantize else "never")
    unwrap_calls(module)


@define_pass("stablehlo-prepare-quantize", "tf-stablehlo-prepare-quantize")
def prepare_quantize(module: Module, *, bit_width: int = 8, enable_per_channel_quantized_weight: bool = True) -> None:
    """Turns statistics into pairs of casts, and gives the weights and the bias of each unit their types."""
    if bit_width != 8:
        raise UsageError("bit-width must be 8")
    annotate.annotate_activations(module, "STABLEHLO")
    for unit in units.quantizable_units(module):
        if unit.scheme != "weight_only":
            annotate.annotate_unit(unit, annotate.granularity(enable_per_channel_quantized_weight, True))


@define_pass("stablehlo-insert-weight-param", "tf-stablehlo-insert-weight-param")
def insert_weight_types(module: Module) -> None:
    """Gives a quantized type to the weights of each call whose method is `weight_only_ptq`."""
    for unit in units.quantizable_units(module):
        if unit.scheme == "weight_only":
            annotate.annotate_weights(unit, "tensor")


@define_pass("stablehlo-quantize", "tf-stablehlo-quantize")
def quantize(module: Module) -> None:
    """Calls a function on quantized types in the place of each unit whose operands have them."""
    swapping.swap(StableHloEmitter(module), "ptq", "never")


@define_pass("stablehlo-post-quantize", "tf-stablehlo-post-quantize")
def post_quantize(module: Module) -> None:
    """Removes the pairs of casts that no unit took, and spells the others as StableHLO ops."""
    swapping.finish(StableHloEmitter(module))


@define_pass("stablehlo-xla-call-module-to-call", "tf-stablehlo-xla-call-module-to-call")
def calls_to_plain_calls(module: Module) -> None:
    """Turns each XlaCallModule that names a function of the module into a func.call."""
    for op in _deserialized_calls(module):
        types = [result.type for result in op.results]
        replace_op(op, Builder.before(op).create(Call, op.operands, {"callee": op.callee}, types=types).results)


@define_pass("stablehlo-unwrap-xla-call-module-op", "tf-stablehlo-unwrap-xla-call-module-op")
def unwrap_calls(module: Module) -> None:
    """Inlines the composite functions that are still behind an XlaCallModule."""
    for op in _deserialized_calls(module):
        if (function := op.function) and units.is_composite(function):
            replace_op(op, inline_block(Builder.before(op), function.body, op.operands))
    swapping.erase_unused_composites(module)


@define_pass("stablehlo-nchw-convolution-to-nhwc", "tf-stablehlo-nchw-convolution-to-nhwc")
def make_channels_last(module: Module) -> None:
    """Makes each convolution channels-last, between transposes."""
    rewrite(module, _LAYOUT, folding=False)


@define_pass("stablehlo-fold-constant-transpose", "tf-stablehlo-fold-constant-transpose")
def fold_transposes(module: Module) -> None:
    """Folds the transposes of constants."""
    rewrite(module, _TRANSPOSES, folding=False)


@define_pass(
    "stablehlo-replace-stablehlo-ops-in-main-function-with-xla-call-module-ops",
    "tf-stablehlo-replace-stablehlo-ops-in-main-function-with-xla-call-module-ops",
)
def wrap_in_calls(module: Module) -> None:
    """Moves each run of StableHLO ops in a signature into a function behind an XlaCallModule."""
    blocks = [
        block
        for function in module.entries
        for op in (function, *function.walk())
        if op.dialect != "stablehlo"
        for block in op.regions
    ]
    for number, run in enumerate([run for block in blocks for run in _runs(block)]):
        _wrap(run, module, module.unused_name(f"_stablehlo_main_{number}"))
    for op in [op for block in blocks for op in block if isinstance(op, stablehlo.Constant)]:
        replace_op(op, [TfBuilder.before(op).constant(op.value)] if op.result.users else [])


@_LAYOUT.on(stablehlo.Convolution)
def convolve_channels_last(op: stablehlo.Convolution, b: stablehlo.HloBuilder) -> Outcome:
    orders = [op.layout(tensor) for tensor in ("input", "kernel", "output")]
    if all(order == sorted(order) for order in orders) or any(value.type.quant for value in op.operands):
        return None

    def transposed(x: Value, order: list[int]) -> Value:
        return x if order == sorted(order) else b.create(stablehlo.Transpose, [x], {"permutation": tuple(order)}).result

    last, spatial = op.spatial_rank + 1, tuple(range(op.spatial_rank))
    fields = {"kernel_input_feature_dimension": last - 1, "kernel_output_feature_dimension": last}
    numbers = Struct(op.numbers.name, fields | {"kernel_spatial_dimensions": spatial})
    for image in ("input", "output"):
        numbers.fields.update({f"{image}_batch_dimension": 0, f"{image}_feature_dimension": last})
        numbers.fields[f"{image}_spatial_dimensions"] = tuple(axis + 1 for axis in spatial)
    type = op.result.type.with_shape(dims.permute(op.result.shape, orders[2]))
    operands = [transposed(op.lhs, orders[0]), transposed(op.rhs, orders[1])]
    result = b.create(stablehlo.Convolution, operands, op.attrs | {"dimension_numbers": numbers}, types=[type]).result
    return transposed(result, [orders[2].index(axis) for axis in range(last + 1)])


@_TRANSPOSES.on(stablehlo.Transpose)
def fold_transpose(op: stablehlo.Transpose, b: stablehlo.HloBuilder) -> Outcome:
    is_foldable = op.x.constant is not None and op.x.is_known and not op.x.type.quant
    return b.op(stablehlo.Transpose, op.x, **op.attrs) if is_foldable else None


def _deserialized_calls(module: Module) -> list[XlaCallModule]:
    return [op for op in module.walk() if isinstance(op, XlaCallModule) and op.callee]


def _runs(block: Block) -> Iterator[list[Op]]:
    run: list[Op] = []
    for op in (op for op in block.ops() if not isinstance(op, ConstantOp)):
        if op.dialect == "stablehlo" and not op.is_terminator:
            run.append(op)
        elif run:
            yield run
            run = []


def _wrap(run: list[Op], module: Module, name: str) -> None:
    body, inside = Block(), {inner for op in run for inner in (op, *op.walk())}
    mapping: dict[Value, Value] = {}
    operands = []
    for op in run:
        for value in (*op.operands, *op.captured()):
            if value in mapping:
                continue
            if value.constant and (value.constant.is_splat or value.constant.size <= _LARGEST_INNER_CONSTANT):
                body.insert(
                    constant := stablehlo.Constant((), {"value": value.constant}, [value.type], (), op.location)
                )
                mapping[value] = constant.result
            else:
                operands.append(value)
                mapping[value] = body.add_argument(value.type)
        body.insert(clone(op, mapping))
    results = [result for op in run for result in op.results if not inside.issuperset(result.users)]
    body.insert(Return([mapping[result] for result in results]))
    module.body.insert(function := Function.create(name, body, private=True))
    function.attrs[FROM_CALL] = UNIT
    # The code is the same on every platform, though the op wants one named.
    attrs = {"module": "", "version": CALL_MODULE_VERSION, "platforms": ("CPU",), "disabled_checks": ("platform",)}
    attrs |= {units.ENTRY_FUNCTION: SymbolRef(name), "Sout": tuple(ShapeAttr(value.type.sizes) for value in results)}
    call = XlaCallModule(operands, attrs, [value.type for value in results], (), run[-1].location)
    Builder.after(run[-1]).insert(call)
    for old, new in zip(results, call.results, strict=True):
        new.name = old.name
        old.replace_with(new)
    for op in reversed(run):
        op.erase()
