"""Lowers the constant hash tables whose key and value types LiteRT has no kernel for."""

from __future__ import annotations

import numpy as np

from litesmith.dialects.common import state
from litesmith.dialects.tf import TfBuilder
from litesmith.ir import Array, Function, Module, Value
from litesmith.ir.dtypes import I32, I64, STRING
from litesmith.passes.canonicalize.control.regions import replace_op
from litesmith.passes.canonicalize.state.handles import handles_by_state, users_of

BUILTIN_TYPES = ((STRING, I64), (I64, STRING))

_MAX_SLOTS_PER_KEY = 8
"""Integer keys that are at least this dense index an array directly. Sparser ones are found by binary search."""


def adapt_constant_tables(module: Module) -> None:
    """Rewrites each lookup as a search for the key's position and a gather. Only string keys still need a table."""
    for handles in handles_by_state(module, state.TableHandle):
        users = users_of(handles)
        finds = [user for user in users if isinstance(user, state.TableFind)]
        match [user for user in users if not isinstance(user, (state.TableFind, state.TableSize))]:
            case [state.TableImport() as fill] if _is_adaptable(handles[0], fill, finds):
                _adapt(handles, fill, finds)


def _is_adaptable(table: state.TableHandle, fill: state.TableImport, finds: list[state.TableFind]) -> bool:
    if table.dialect != "tf" or (table.key_dtype, table.value_dtype) in BUILTIN_TYPES:
        return False
    if not (isinstance(fill.parent, Function) and fill.keys.is_known and fill.values.is_known):
        return False
    has_scalars = fill.keys.type.size == fill.values.type.size and all(find.default.type.size == 1 for find in finds)
    # Strings cannot be selected, so their default has to join the constant values.
    return has_scalars and (table.value_dtype is not STRING or all(find.default.is_known for find in finds))


def _adapt(handles: list[state.TableHandle], fill: state.TableImport, finds: list[state.TableFind]) -> None:
    entries = dict(zip(fill.keys.array.ravel().tolist(), fill.values.array.ravel().tolist(), strict=True))
    keys = np.array(sorted(entries), fill.keys.dtype.numpy)
    values = np.array([entries[key] for key in keys.tolist()], fill.values.dtype.numpy)
    by_table = fill.keys.dtype is STRING
    for find in finds:
        b = TfBuilder.before(find)
        if by_table:
            positions = b.cast(b.op(type(find), find.resource, find.keys, b.constant(len(keys), I64)), I32)
        else:
            positions = _positions(b, keys, find.keys)
        if find.default.is_known:
            found = b.gather(b.constant(np.append(values, find.default.array.ravel())), positions)
        else:
            found = b.gather(b.concat([b.constant(values), b.reshape(find.default, [1])], 0), positions)
        replace_op(find, [found])
    if by_table:
        b = TfBuilder.before(fill)
        fill.set_operands([fill.resource, b.constant(keys), b.constant(np.arange(len(keys), dtype=np.int64))])
        for handle in handles:
            handle.attrs["value_dtype"] = I64
        return
    for handle in handles:
        for user in list(handle.result.users):
            replace_op(user, [TfBuilder.before(user).constant(len(keys), I64)] if user.results else [])
        handle.erase()


def _positions(b: TfBuilder, keys: Array, wanted: Value) -> Value:
    """The index of each wanted key in the sorted `keys`, or `len(keys)` for one that is missing."""
    count = len(keys)
    if not count:
        return b.fill(b.shape(wanted), 0)
    least, most = keys[[0, -1]].tolist()
    if most - least < _MAX_SLOTS_PER_KEY * count:
        slots = np.zeros(most - least + 1, np.int32)
        slots[keys - least] = np.arange(count)
        guess = b.gather(b.constant(slots), b.sub(b.clip(wanted, least, most), least))
    else:
        guess = b.fill(b.shape(wanted), 0)
        for bit in reversed(range((count - 1).bit_length())):
            further = b.minimum(b.add(guess, 1 << bit), count - 1)
            guess = b.where(b.less_equal(b.gather(b.constant(keys), further), wanted), further, guess)
    return b.where(b.equal(b.gather(b.constant(keys), guess), wanted), guess, count)
