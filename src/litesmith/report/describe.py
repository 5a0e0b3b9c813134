"""What a module is made of: its signatures, its ops, its weights and its arithmetic."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from litesmith.ir import Function, Module, Op, Sym, Type, Unknown, Value, dims
from litesmith.ir.builtin import ConstantOp, NoValue

if TYPE_CHECKING:
    from litesmith.targets import Target


class TensorInfo(NamedTuple):
    """An input or an output. A size of -1 is dynamic, and a shape of None has no known rank."""

    name: str
    dtype: str
    shape: tuple[int, ...] | None
    scale: float | None = None
    zero_point: int | None = None

    @staticmethod
    def of(name: str, type: Type) -> TensorInfo:
        dtype = type.dtype.kind if type.dtype.numpy_name == "object" else type.dtype.numpy_name
        if type.quant and type.quant.is_per_tensor:
            return TensorInfo(name, dtype, type.sizes, type.quant.scales[0], type.quant.zero_points[0])
        return TensorInfo(name, dtype, type.sizes)

    @property
    def type_text(self) -> str:
        sizes = "*" if self.shape is None else ", ".join("?" if size < 0 else str(size) for size in self.shape)
        quantization = "" if self.scale is None else f"  scale {self.scale:.6g}, zero point {self.zero_point}"
        return f"{self.dtype}[{sizes}]{quantization}"


class SignatureInfo(NamedTuple):
    key: str
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]

    @staticmethod
    def of(function: Function) -> SignatureInfo:
        def described(names: list[str], values: list[Value]) -> list[TensorInfo]:
            return [TensorInfo.of(name, value.type) for name, value in zip(names, values, strict=True)]

        inputs = described(function.input_names, function.arguments)
        return SignatureInfo(function.signature_key, inputs, described(function.output_names, function.body.results))

    def as_dict(self) -> dict[str, Any]:
        inputs, outputs = ([tensor._asdict() for tensor in side] for side in (self.inputs, self.outputs))
        return {"key": self.key, "inputs": inputs, "outputs": outputs}


def signatures_of(module: Module) -> list[SignatureInfo]:
    return [SignatureInfo.of(function) for function in module.entries]


def signature_rows(signatures: list[SignatureInfo]) -> list[tuple[str, str]]:
    """`(label, text)` for each input and output, under its signature's key if there are several."""
    tensors = [tensor for signature in signatures for tensor in signature.inputs + signature.outputs]
    width = min(40, max((len(tensor.name) for tensor in tensors), default=0))
    rows = []
    for signature in signatures:
        if len(signatures) > 1:
            rows.append(("signature", signature.key))
        for label, side in (("input", signature.inputs), ("output", signature.outputs)):
            rows += [(label, f"{tensor.name:{width}}  {tensor.type_text}") for tensor in side]
    return rows


def computing_ops(root: Op) -> Iterator[Op]:
    """The ops that do something at run time, as opposed to constants and structure."""
    ops = (op for op in root.walk() if not (op.is_terminator or isinstance(op, (ConstantOp, NoValue, Function))))
    return (op for op in ops if op.name != "tfl.pseudo_sparse")


def display_name(op: Op) -> str:
    """As LiteRT's or TensorFlow's own tools spell it: `CONV_2D`, `Conv2D`."""
    if op.name == "tfl.custom":
        return str(op.attrs["custom_code"])
    return op.source_name.upper() if op.dialect == "tfl" else op.source_name


def op_counts(module: Module) -> dict[str, int]:
    """The number of ops of each kind, the commonest first."""
    return dict(Counter(map(display_name, computing_ops(module))).most_common())


def has_integers(module: Module) -> bool:
    """Whether any op computes a quantized tensor."""
    return any(value.type.quant for op in module.walk() for value in op.results if value.constant is None)


def constant_bytes(value: Value) -> int:
    return math.ceil(value.constant.size * value.dtype.bits / 8) if value.constant is not None else 0


def weight_bytes(module: Module) -> int:
    """The size of the constants and of the variables' stored values, each counted once."""
    stored = {id(dense): dense for op in module.walk() if (dense := _stored_tensor(op)) is not None}
    return sum(math.ceil(dense.size * dense.dtype.bits / 8) for dense in stored.values())


def footprint_of(module: Module, target: Target) -> dict[str, int]:
    """The bytes of flash and of arena that a target with no heap needs; nothing for other targets."""
    if not target.static_arena or target.npu is not None:  # An NPU's compiler lays out both anew.
        return {}
    from litesmith.exporters.microcontroller import footprint

    return footprint(module)


def multiply_adds(op: Op) -> int | None:
    """The MACs of a convolution or a product, with a dynamic batch at 1; None if other sizes are dynamic."""
    try:
        work = op.work
        return _size(work.tensor) * dims.static(work.depth) if work.tensor and work.is_multiply_adds else 0
    except Unknown:
        return None


def total_multiply_adds(module: Module) -> int | None:
    """The MACs of one call of each signature. The body of a loop counts once."""
    counts = [multiply_adds(op) for op in module.walk()]
    return None if None in counts else sum(filter(None, counts))


def _stored_tensor(op: Op) -> Any:
    return op.results[0].constant if isinstance(op, ConstantOp) else op.attrs.get("initial_value")


def _size(value: Value) -> int:
    first, *rest = value.shape or (1,)
    if isinstance(first, Sym):
        if any(atom.kind not in ("size", "broadcast") for atom in first.atoms()):
            raise Unknown("the size is not a multiple of the batch")
        first = sum(first.terms.values())
    return first * dims.static(dims.product(rest))
