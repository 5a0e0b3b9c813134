"""Keeps TensorFlow ops in a .tflite file, as Flex ops or as custom ops, and turns Flex ops back."""

from __future__ import annotations

import warnings
from collections import Counter

from litesmith.dialects import common, tf
from litesmith.dialects.nodedef.decoding import decode_attr
from litesmith.dialects.nodedef.encoding import node_attrs, node_def
from litesmith.dialects.tfl.custom import FLEX_PREFIX, Custom
from litesmith.errors import UsageError
from litesmith.formats.tensorflow import protos
from litesmith.formats.tensorflow.op_signatures import signature_of
from litesmith.formats.tflite import custom_options, schema
from litesmith.formats.tflite.builtins import BY_OP_NAME
from litesmith.formats.tflite.flatbuffer import DamagedError
from litesmith.ir import Builder, ConstantOp, DType, Module, Op, define_pass, op_class
from litesmith.ir.attributes import SymbolRef
from litesmith.passes.canonicalize.control.regions import replace_op
from litesmith.passes.lower import REFUSAL
from litesmith.passes.matching import attrs_in_common, is_plain
from litesmith.targets import Target, find_target
from litesmith.targets.flex import flex_ops

_EMPTY_DEBUG_INFO = b"\x32\x00"
"""TensorFlow ends each Flex op's NodeDef with this field."""


@define_pass("tfl-emit-select-tf-ops", "emit-select-tf-ops")
def keep_as_flex(module: Module, *, target: Target | str = "litert") -> None:
    """Makes a Flex op of each op that has no builtin form, if the Flex delegate has it."""
    target = find_target(target)
    if not target.flex:
        raise UsageError(f"--allow-flex cannot be used for {target.name}, which has no Flex delegate")
    kept: Counter[str] = Counter()
    for op in module.walk():
        if op.dialect == "tfl" and target.why_not(op):
            op = _as_tensorflow_op(op) or op
        if not can_be_foreign(op) or signature_of(op.source_name) is None:
            continue
        if op.source_name in flex_ops():
            kept[op.source_name] += 1
            make_flex(op)
        else:
            op.attrs.setdefault(REFUSAL, "it has no builtin TFLite operator, and the Flex delegate lacks it too")
    if kept:
        warnings.warn(f"the file needs the Flex delegate, for {_listed(kept)}", stacklevel=2)


@define_pass("tfl-raise-custom-ops", "emit-custom-ops")
def keep_as_custom(module: Module, *, target: Target | str = "litert") -> None:
    """Makes a custom op of each tf op that is left, under its own name and with its attributes as options."""
    kept: Counter[str] = Counter()
    for op in filter(can_be_foreign, module.walk()):
        options = {name: _as_option(value) for name, value in node_attrs(op).items() if name != REFUSAL}
        kept[op.source_name] += op.source_name not in find_target(target).custom_ops
        _make_custom(
            op, op.source_name, custom_options.map_options({k: v for k, v in options.items() if v is not None})
        )
    if +kept:
        warnings.warn(f"the application has to register kernels for the custom ops {_listed(+kept)}", stacklevel=2)


@define_pass("tfl-lift-tflite-flex-ops")
def lift_flex_ops(module: Module) -> None:
    """Turns Flex ops back into tf ops."""
    for op in module.walk():
        if not isinstance(op, Custom) or not op.is_flex:
            continue
        try:
            node = protos.parse("NodeDef", custom_options.node_def_in(op.option_bytes))
        except DamagedError as error:
            raise op.invalid(f"cannot be lifted: {error}") from error
        name = op.custom_code.removeprefix(FLEX_PREFIX)
        kind, signature = op_class(f"tf.{name}"), signature_of(name)
        derived = (signature.derived_attrs if signature else frozenset()) - {
            a.name for a in kind.declared_attrs.values()
        }
        attrs = {item.key: decode_attr(item.value) for item in node.attr if item.key not in derived}
        _replace(op, kind, attrs)


def can_be_foreign(op: Op) -> bool:
    """Whether a Flex or custom kernel could run the op. It can use neither subgraphs nor the runtime's resources."""
    return (
        op.dialect == "tf"
        and not (op.regions or op.is_terminator or isinstance(op, ConstantOp))
        and not any(isinstance(value, SymbolRef) for value in op.attrs.values())
        and not any(value.dtype.is_handle and _is_builtin(value.producer) for value in op.operands)
    )


def make_flex(op: Op) -> None:
    op.attrs.pop(REFUSAL, None)
    node = node_def(op, "", [""] * len(op.operands)).SerializeToString(deterministic=True) + _EMPTY_DEBUG_INFO
    _make_custom(op, FLEX_PREFIX + op.source_name, custom_options.flex_options(op.source_name, node))


def _is_builtin(op: Op | None) -> bool:
    return op is not None and op.name in BY_OP_NAME and not isinstance(op, Custom) and not op.regions


def _as_tensorflow_op(op: Op) -> Op | None:
    """The tf op that an elementwise op or a reduction came from, for the types that no builtin kernel takes."""
    if not (op.is_elementwise or isinstance(op, common.Reduction)) or not is_plain(op):
        return None
    shared: type[Op] = type(op).__bases__[-1]
    if shared in (common.Unary, common.Binary):  # Then the op is defined by the tfl dialect alone.
        return None
    for kind in shared.__subclasses__():
        if kind.dialect == tf.TfBuilder.dialect and kind.name.removeprefix("tf.") in flex_ops():
            return _replace(op, kind, attrs_in_common(op, kind))
    return None


def _make_custom(op: Op, code: str, options: bytes) -> None:
    _replace(op, Custom, {"custom_code": code, "custom_option": options})


def _replace(op: Op, kind: type[Op], attrs: dict[str, object]) -> Op:
    new = kind(op.operands, attrs, [result.type for result in op.results], (), op.location)
    Builder.before(op).insert(new)
    replace_op(op, new.results)
    return new


def _as_option(value: object) -> object:
    """An attribute as a FlexBuffer value; None for shapes and tensors, which it cannot hold."""
    if isinstance(value, DType):
        return schema.TENSOR_TYPE.cases.index(value.name) if value.name in schema.TENSOR_TYPE.cases else None
    if type(value) is tuple:
        items = list(map(_as_option, value))
        return None if None in items else items
    return value if isinstance(value, (int, float, str, bytes)) else None


def _listed(counts: Counter[str]) -> str:
    return ", ".join(name if count == 1 else f"{name} ({count} times)" for name, count in sorted(counts.items()))
