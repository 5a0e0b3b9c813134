"""The reference interpreter: runs IR of any dialect, by evaluating each op in NumPy."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from litesmith.errors import ConversionError, LitesmithError, UsageError
from litesmith.ir import Array, Block, Function, Module, Op, Value
from litesmith.ir.builtin import DEFAULT_SIGNATURE

MOST_LOOP_STEPS = 100_000

Watcher: TypeAlias = "Callable[[Value, Array], Array | None]"
"""Gets each tensor as it is computed, in its stored type. If it returns an array, later ops read that one."""

_WIDE_TYPES = {"float": np.dtype(np.float64), "complex": np.dtype(np.complex128)}


class ExecutionError(ConversionError):
    """A model cannot run on these inputs. `op` is where it stopped, if that is known."""

    op: Op | None = None


class UnsupportedOpError(ExecutionError):
    """The interpreter cannot evaluate an op, whatever the inputs are."""


class Interpreter:
    """Runs the signatures of a module. Variables and tables keep their state from call to call.

    With `float64` every float is computed in double precision, which shows how much of an error is mere rounding.
    The module must not change while an interpreter uses it.
    """

    def __init__(self, module: Module, *, float64: bool = False, most_steps: int = MOST_LOOP_STEPS) -> None:
        self.module = module
        self._machine = _Machine(module, float64, most_steps)
        self._is_initialized = False

    def run(
        self, inputs: Mapping[str, Any], signature: str | None = None, *, watch: Watcher | None = None
    ) -> dict[str, Array]:
        """The outputs by name. Quantized inputs and outputs are their stored integers."""
        function = find_signature(self.module, signature)
        if missing := [name for name in function.input_names if name not in inputs]:
            raise ExecutionError(f"no value was given for the input '{missing[0]}'")
        results = self.call(function, [inputs[name] for name in function.input_names], watch=watch)
        return dict(zip(function.output_names, results, strict=True))

    def call(self, function: Function, arguments: Sequence[Any], *, watch: Watcher | None = None) -> list[Any]:
        """Runs any function of the module on positional arguments."""
        machine = self._machine
        with np.errstate(all="ignore"):
            if not self._is_initialized:
                self._is_initialized = True
                for initializer in self.module.functions:
                    if initializer.is_initializer:
                        machine.start(initializer, [], None)
            return machine.start(function, arguments, watch)


def find_signature(module: Module, key: str | None = None) -> Function:
    """The signature with this key; without one, the only signature or else the default one."""
    entries = {function.signature_key: function for function in module.entries}
    if key is None and len(entries) == 1:
        return next(iter(entries.values()))
    if function := entries.get(key or DEFAULT_SIGNATURE):
        return function
    wanted = f"no signature '{key}'" if key else "no default signature"
    raise UsageError(f"the model has {wanted}", hint=f"choose with --signature: {', '.join(entries) or 'it has none'}")


def as_real(value: Value, array: Array) -> Array:
    """The numbers that a value's stored elements stand for."""
    return value.type.quant.dequantize(array) if value.type.quant else array


def as_stored(value: Value, real: Array) -> Array:
    """The elements in which a value stores these numbers: the inverse of `as_real`."""
    return value.type.quant.quantize(real) if value.type.quant else real.astype(value.dtype.numpy, copy=False)


class _Machine:
    def __init__(self, module: Module, float64: bool, most_steps: int) -> None:
        self.state: dict[Any, Any] = {}
        self._functions = {function.sym_name: function for function in module.functions}
        self._float64 = float64
        self._most_steps = most_steps
        self._schedules: dict[Block, list[tuple[Op, list[Value]]]] = {}
        self._values: dict[Value, Any] = {}
        self._watch: Watcher | None = None
        self._steps = 0
        self._loop_constants: dict[Value, Array] | None = None  # Weights are cached only inside a loop.

    def start(self, function: Function, arguments: Sequence[Any], watch: Watcher | None) -> list[Any]:
        self._watch, self._steps, self._loop_constants = watch, 0, None
        typed = [self._conform(value, given) for value, given in zip(function.arguments, arguments, strict=True)]
        return self.call(function.sym_name, typed)

    def call(self, function: str, arguments: Sequence[Any]) -> list[Any]:
        callee = self._functions.get(function)
        if callee is None or not callee.is_defined:
            raise ExecutionError(f"the function '{function}' has no body")
        outer, self._values = self._values, {}
        try:
            return self.run(callee.body, arguments)
        finally:
            self._values = outer

    def run(self, block: Block, arguments: Sequence[Any]) -> list[Any]:
        values = self._values
        for value, argument in zip(block.arguments, arguments, strict=True):
            self._bind(value, argument)
        if block not in self._schedules:
            self._schedules[block] = _schedule(block)
        for op, expired in self._schedules[block]:
            self._execute(op)
            for value in expired:
                values.pop(value, None)
        return [self._read(value) for value in block.results]

    def count_step(self) -> None:
        self._steps += 1
        if self._steps > self._most_steps:
            raise ExecutionError(f"a loop had not ended after {self._most_steps:,} steps")
        if self._loop_constants is None:
            self._loop_constants = {}

    def _execute(self, op: Op) -> None:
        was_in_loop = self._loop_constants is not None
        # An op with regions or a callee only hands tensors on, so they stay as they are stored.
        keeps_stored = op.takes_quantized or bool(op.regions) or "callee" in op.declared_attrs
        try:
            operands = [self._read(value) for value in op.operands]
            for index, value in enumerate(op.operands):
                if value.type.quant and not keeps_stored:
                    real = as_real(value, operands[index])
                    operands[index] = real.astype(np.float64) if self._float64 else real
            if self._float64 and "bitcast" in op.name.lower():
                operands = [x.astype(value.dtype.numpy) for value, x in zip(op.operands, operands, strict=True)]
            evaluated = op.execute(self, operands)
            if op.results:
                results = evaluated if type(evaluated) in (list, tuple) else (evaluated,)
                for value, result in zip(op.results, results, strict=True):
                    if value.type.quant and not keeps_stored:
                        result = value.type.quant.quantize(np.asarray(result))
                    self._bind(value, self._conform(value, result))
        except MemoryError:
            raise
        except Exception as error:
            if isinstance(error, ExecutionError) and error.op is not None:
                raise
            cause = error.problems[0].message if isinstance(error, LitesmithError) else str(error) or repr(error)
            kind = UnsupportedOpError if isinstance(error, NotImplementedError) else ExecutionError
            failure = kind(f"{op.source_name} cannot run: {cause}", at=op.location)
            failure.op = op
            raise failure from error
        if not was_in_loop:
            self._loop_constants = None

    def _bind(self, value: Value, array: Any) -> None:
        if self._watch is not None and isinstance(array, np.ndarray) and not value.dtype.is_handle:
            replacement = self._watch(value, array)
            array = array if replacement is None else replacement
        self._values[value] = array

    def _read(self, value: Value) -> Any:
        if value.constant is None:
            return self._values[value]
        kept = self._loop_constants
        if kept is None:
            return self._conform(value, value.constant.array())
        if value not in kept:
            kept[value] = self._conform(value, value.constant.array())
        return kept[value]

    def _conform(self, value: Value, result: Any) -> Any:
        """`result` as an array of the value's element type. Handles and tokens are whatever their ops make them."""
        dtype = value.dtype
        if dtype.is_handle or dtype.kind == "opaque":
            return result
        if self._float64 and dtype.kind in _WIDE_TYPES:
            return np.asarray(result, _WIDE_TYPES[dtype.kind])
        return np.asarray(result).astype(dtype.numpy, copy=False)


def _schedule(block: Block) -> list[tuple[Op, list[Value]]]:
    """The ops to run, each with the values of this block that nothing needs after it. Constants are read on use."""
    ops = [op for op in block.ops()[:-1] if not (op.results and op.results[0].constant is not None)]
    unexpired = {*block.arguments, *(result for op in ops for result in op.results)} - set(block.results)
    schedule = []
    for op in reversed(ops):
        expired = [value for value in (*op.results, *op.operands, *op.captured()) if value in unexpired]
        unexpired.difference_update(expired)
        schedule.append((op, expired))
    return schedule[::-1]
