"""Hash tables with scalar values."""

from __future__ import annotations

import numpy as np

from litesmith.dialects.common import ScalarResult
from litesmith.dialects.common.state import TableFind, TableHandle, TableImport, TableSize, Write
from litesmith.ir import Array, Operand


class HashTableV2(TableHandle, name="tf.HashTableV2"):
    pass


class MutableHashTableV2(TableHandle, name="tf.MutableHashTableV2"):
    pass


class LookupTableImportV2(TableImport, name="tf.LookupTableImportV2"):
    pass


class InitializeTableV2(TableImport, name="tf.InitializeTableV2"):
    pass


class LookupTableInsertV2(Write, name="tf.LookupTableInsertV2"):
    keys = Operand(1)
    values = Operand(2)

    def evaluate(self, table: Array, keys: Array, values: Array) -> list[Array]:
        table.item().update(zip(keys.ravel().tolist(), values.ravel().tolist(), strict=True))
        return []


class LookupTableFindV2(TableFind, name="tf.LookupTableFindV2"):
    pass


class LookupTableSizeV2(ScalarResult, TableSize, name="tf.LookupTableSizeV2"):
    def evaluate(self, table: Array) -> Array:
        return np.array(len(table.item()))
