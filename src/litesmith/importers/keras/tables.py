"""The constant hash tables of a model's lookup layers."""

from __future__ import annotations

from litesmith.dialects.tf import TfBuilder
from litesmith.importers.keras.tensor import Tensor, builder
from litesmith.ir import Array, Block, Function, Return, Type, Value, dtypes, op_class
from litesmith.ir.builtin import INITIALIZER_TYPE


class Tables:
    """Creates lookups, and the initializer that fills their tables."""

    def __init__(self) -> None:
        self._filling = TfBuilder(Block())
        self._names: dict[tuple[object, ...], str] = {}

    def find(self, x: Tensor, keys: Array, values: Array, default: Array, name: str) -> Tensor:
        """The value of each element of `x`. Tables with equal entries, as those of a shared layer, are stored once."""
        b, filling, entries = builder(), self._filling, (tuple(keys.tolist()), tuple(values.tolist()))
        is_new = entries not in self._names
        attrs = {
            "shared_name": self._names.setdefault(entries, name),
            "key_dtype": dtypes.from_numpy(keys.dtype),
            "value_dtype": dtypes.from_numpy(values.dtype),
        }

        def handle(at: TfBuilder) -> Value:
            return at.create(op_class("tf.HashTableV2"), (), dict(attrs), types=[Type(dtypes.RESOURCE, ())]).result

        if is_new:
            filling.location = b.location
            contents = [filling.constant(array, dtypes.from_numpy(array.dtype)) for array in (keys, values)]
            filling.create(op_class("tf.LookupTableImportV2"), [handle(filling), *contents])
        missing = b.constant(default, dtypes.from_numpy(values.dtype))
        return Tensor(b.op(op_class("tf.LookupTableFindV2"), handle(b), x.value, missing))

    def initializers(self) -> list[Function]:
        """The function that fills the tables, if there are any."""
        if not self._names:
            return []
        self._filling.create(Return)
        function = Function.create("initialize", self._filling.block, private=True)
        function.attrs[INITIALIZER_TYPE] = "init_op"
        return [function]
