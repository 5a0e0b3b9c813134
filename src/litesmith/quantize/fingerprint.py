"""Digests that tell whether stored statistics belong to a model."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from litesmith.formats.tflite.tensor_data import row_major_blocks
from litesmith.ir import Array, Block, ConstantOp, Dense, DType, Effect, Function, Module, Op, Type, Value
from litesmith.ir.attributes import SymbolRef
from litesmith.ir.builtin import CallOp
from litesmith.ir.dense import SMALL

_LABELS = frozenset({"sym_name", "sym_visibility", "device", "container", "config", "config_proto", "executor_type"})
"""Attributes that say what an op is called or where it runs, and not what it computes."""

_COPIES = ("tf.Identity", "tf.Snapshot", "tf.StopGradient")


class Fingerprint:
    """A Merkle hash of what a module computes: its wiring, its attributes and every element of its weights.

    It leaves out what differs between two exports of one model, or between two correct importers: names, locations,
    the order of independent ops, dead ops, identities, inferred shapes, the batch size, and default attributes.
    """

    def __init__(self, module: Module) -> None:
        self._symbols = {op.attrs["sym_name"]: op for op in module.body if "sym_name" in op.attrs}
        self._of_symbol: dict[Op, str] = {}
        self._of_value: dict[Value, str] = {}
        self._of_dense: dict[Dense, str] = {}
        self._state: dict[object, int] = {}
        entries = sorted(module.entries, key=lambda function: function.signature_key)
        inputs = [[(value.type.sizes or ())[1:] for value in function.arguments] for function in entries]
        initializers = [function for function in module.functions if function.is_initializer]
        self.of_module = _hash(inputs, *map(self._symbol, (*entries, *initializers)))

    def with_order_of(self, values: Iterable[Value]) -> str:
        """A digest that also tells whether a list of the module's values is the same list."""
        return _hash(self.of_module, *map(self._of_value.get, values))

    def _symbol(self, op: Op) -> str:
        if op not in self._of_symbol:
            self._of_symbol[op] = "recursion"
            if isinstance(op, Function):
                bound = [attrs.get("tf_saved_model.bound_input") for attrs in op.attrs.get("arg_attrs", ())]
                body = op.is_defined and self._block(op.body, "")
                self._of_symbol[op] = _hash(body, [self._attribute(symbol) for symbol in bound if symbol])
            else:
                self._of_symbol[op] = self._op(op, "")
        return self._of_symbol[op]

    def _block(self, block: Block, path: str) -> str:
        for index, argument in enumerate(block.arguments):
            self._of_value[argument] = _hash(path, index, _element(argument.type))
        effects = []
        for op in block:
            digest = self._op(op, path)
            if op.is_terminator or isinstance(op, CallOp) or op.effect is Effect.WRITES:
                effects.append(digest)
        return _hash(*effects)

    def _op(self, op: Op, path: str) -> str:
        operands = [self._of_value.get(value) for value in op.operands]
        if op.name in _COPIES and operands[0] is not None:
            self._of_value[op.result] = operands[0]
            return operands[0]
        defaults = {attr.name: attr.default for attr in op.declared_attrs.values()}
        attrs = [
            # State is numbered, since TensorFlow puts a counter or a UUID into its name.
            (name, self._state.setdefault(value, len(self._state)) if name == "shared_name" else self._attribute(value))
            for name, value in sorted(op.attrs.items())
            if not (name.startswith("_") or name in _LABELS or isinstance(value, DType))
            and (name not in defaults or value != defaults[name])
        ]
        regions = [self._block(region, f"{path}/{index}") for index, region in enumerate(op.regions)]
        kind = "constant" if isinstance(op, ConstantOp) else op.name
        digest = _hash(kind, operands, attrs, regions, [_element(result.type) for result in op.results])
        self._of_value |= {result: f"{digest}:{index}" for index, result in enumerate(op.results)}
        return digest

    def _attribute(self, value: Any) -> object:
        if isinstance(value, Dense):
            if value not in self._of_dense:
                self._of_dense[value] = _hash_elements(value)
            return self._of_dense[value]
        if isinstance(value, SymbolRef) and value in self._symbols:
            return self._symbol(self._symbols[value])
        if isinstance(value, dict):
            return [(name, self._attribute(item)) for name, item in sorted(value.items())]
        if isinstance(value, (tuple, list)):
            return [self._attribute(item) for item in value]
        return str(value)


def weights_checksum(module: Module) -> str:
    """A checksum of all float matrices and filters, which holds however they are transposed or split."""
    constants = {data for op in module.walk() for data in op.attrs.values() if isinstance(data, Dense)}
    total = squares = 0
    for data in constants:
        if data.dtype.is_float and not data.is_elided and sum(size > 1 for size in data.shape) > 1:
            for block in _blocks(data):
                bits = block.astype(np.float32, copy=False).view(np.uint32).astype(np.uint64)
                total, squares = total + int(bits.sum()), squares + int(bits @ bits)
    return _hash(total % 2**64, squares % 2**64)


def _hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _element(type: Type) -> str:
    return str(type.quant or type.dtype.name)


def _blocks(data: Dense) -> Iterator[Array]:
    return (block for piece in data.pieces() for block in row_major_blocks(piece.astype(data.dtype.numpy, copy=False)))


def _hash_elements(data: Dense) -> str:
    digest = hashlib.sha256()
    if data.is_splat and data.size > SMALL:
        digest.update(repr(data.uniform()).encode())
    elif not data.is_elided:
        for block in _blocks(data):
            digest.update(repr(block.tolist()).encode() if block.dtype.hasobject else block.view(np.uint8).data)
    return _hash(data.dtype.name, data.shape, digest.hexdigest())
