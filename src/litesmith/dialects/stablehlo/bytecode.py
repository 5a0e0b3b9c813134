"""StableHLO's portable bytecode, read and written by way of jaxlib and MLIR text."""

from __future__ import annotations

from typing import Any

import numpy as np

from litesmith.errors import ConversionError
from litesmith.ir import Array, Dense, Module
from litesmith.ir.dense import SMALL
from litesmith.ir.text import parse, print_module

MAGIC = b"ML\xefR"
_WEIGHT_NUMBER = "litesmith.weight"
_WRITTEN_VERSION = "1.0.0"  # The oldest that promises to stay readable, so that older TensorFlows run what we write.


def read_bytecode(data: bytes) -> Module:
    if not data.startswith(MAGIC):  # TensorFlow takes text in the place of bytecode too.
        return parse(data.decode(errors="replace"), "")

    mlir, stablehlo = _jaxlib()
    with _context() as context:
        try:
            module = stablehlo.deserialize_portable_artifact(context, data)
        except (ValueError, RuntimeError, mlir.MLIRError) as error:
            raise ConversionError(
                f"the StableHLO bytecode cannot be read: {str(error).splitlines()[0]}",
                hint="if the file is not damaged, it is newer than this jaxlib: pip install --upgrade jaxlib",
            ) from None
        weights = _take_weights(module)
        is_sharded = any(op.operation.name == "sdy.mesh" for op in module.body)  # We read only its generic form.
        text = module.operation.get_asm(enable_debug_info=True, print_generic_op_form=is_sharded)
    parsed = parse(text, "")
    for op in parsed.walk():
        if _WEIGHT_NUMBER in op.attrs:
            op.attrs["value"] = op.result.constant = Dense.of(weights[op.attrs.pop(_WEIGHT_NUMBER)], op.result.dtype)
    return _on_one_device(parsed)


def _take_weights(module: Any) -> list[Array]:
    """Replaces large float32 constants with numbered splats and returns their data, so they are not printed."""
    mlir, _ = _jaxlib()
    weights: list[Array] = []

    def take(op: Any) -> Any:
        # The type comes first, because jaxlib raises when it is asked for a complex constant's value.
        if op.name == "stablehlo.constant" and isinstance(element := op.result.type.element_type, mlir.F32Type):
            value = op.attributes["value"]
            if isinstance(value, mlir.DenseFPElementsAttr) and len(value) > SMALL and not value.is_splat:
                op.attributes[_WEIGHT_NUMBER] = mlir.IntegerAttr.get(mlir.IntegerType.get_signless(64), len(weights))
                op.attributes["value"] = mlir.DenseElementsAttr.get_splat(value.type, mlir.FloatAttr.get(element, 0))
                weights.append(np.asarray(memoryview(value)))
        return mlir.WalkResult.ADVANCE

    with mlir.Location.unknown():
        module.operation.walk(take)
    return weights


def _on_one_device(module: Module) -> Module:
    """Removes sharding ops."""
    for op in module.walk():
        if op.name in ("sdy.mesh", "sdy.sharding_constraint", "sdy.reshard"):
            for result, operand in zip(op.results, op.operands, strict=True):
                result.replace_with(operand)
            op.erase()
    return module


def write_bytecode(module: Module) -> bytes:
    mlir, stablehlo = _jaxlib()
    with _context():
        try:
            return bytes(
                stablehlo.serialize_portable_artifact(mlir.Module.parse(print_module(module)), _WRITTEN_VERSION)
            )
        except (ValueError, mlir.MLIRError) as error:
            raise ConversionError(f"the functions are not portable StableHLO: {error}") from None


def _jaxlib() -> tuple[Any, Any]:
    try:
        from jaxlib.mlir import ir
        from jaxlib.mlir.dialects import stablehlo
    except ImportError:
        raise ConversionError(
            "StableHLO bytecode is read and written with jaxlib, which is not installed",
            hint="pip install 'litesmith[stablehlo]'",
        ) from None
    return ir, stablehlo


def _context() -> Any:
    from jaxlib.mlir._mlir_libs import _jax_mlir_ext
    from jaxlib.mlir.dialects import sdy

    mlir, stablehlo = _jaxlib()
    context, dialects = mlir.Context(), mlir.DialectRegistry()
    _jax_mlir_ext.register_dialects(dialects)
    context.append_dialect_registry(dialects)
    context.load_all_available_dialects()
    stablehlo.register_dialect(context)
    sdy.register_dialect(context)
    context.enable_multithreading(False)
    return context
