"""Meets `--max-ram` and `--max-flash` as a step of a conversion, or says the least that can be reached and why."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeAlias

from litesmith.driver import writers
from litesmith.errors import ConversionError
from litesmith.ir import Module, Op, Value, dtypes
from litesmith.ir.cloning import clone
from litesmith.passes.schedule.ram import Fitted, fit_arena
from litesmith.report import text
from litesmith.report.budgets import Budgets
from litesmith.report.describe import computing_ops, constant_bytes, total_multiply_adds, weight_bytes
from litesmith.targets import find_target
from litesmith.targets.arena import fullest_step, head_bytes, offline_plan, record_bytes
from litesmith.targets.operands import type_name

if TYPE_CHECKING:
    from litesmith.driver.options import Options
    from litesmith.runtime.devices import Device

Narrow: TypeAlias = Callable[[int, int | None], Module | None]
"""Given the further bytes to save and those that a layer may use, the model with more 4-bit weights, or else None."""

_MOST_LISTED = 5


def meet_budgets(
    module: Module, options: Options, device: Device | None, narrow: Narrow | None = None
) -> tuple[Module, Budgets]:
    """A copy of the module that is within the budgets. Raises if there is none.

    Strips add to the file, and 4-bit weights to the arena, so the arena is fitted again for each choice of weights.
    """
    fitted, budgets = _within_ram(module, options, device)
    if options.max_flash is None or _file_size(fitted) <= options.max_flash:
        return fitted, budgets
    room = None if options.max_ram is None else options.max_ram - record_bytes(fitted)
    while (size := _file_size(fitted := _with_short_names(fitted))) > options.max_flash:
        if narrow is None or (narrower := narrow(size - options.max_flash, room)) is None:
            raise _too_much_flash(fitted, size, options)
        module = narrower
        fitted, budgets = _within_ram(module, options, device)
    return fitted, budgets._replace(has_short_names=True, layers_in_4_bits=sum(map(_has_4_bits, module.walk())))


def _within_ram(module: Module, options: Options, device: Device | None) -> tuple[Module, Budgets]:
    budgets = Budgets(options.max_ram, options.max_flash)
    if options.max_ram is None:
        return module, budgets
    fitted = fit_arena(module, options.max_ram, find_target(options.target), device.arena_for if device else None)
    if fitted.size > options.max_ram:
        raise _too_much_ram(fitted, options)
    before, after = total_multiply_adds(module), total_multiply_adds(fitted.module)
    return fitted.module, budgets._replace(
        arena=fitted.size if fitted.is_measured else None,
        strips=tuple((stage.last - stage.first + 1, stage.strips) for stage in fitted.stages),
        added_multiply_adds=after / before - 1 if before and after else 0.0,
        has_offline_plan=offline_plan(fitted.module) is not None,
    )


def _file_size(module: Module) -> int:
    with writers.temporary_file() as path:
        writers.write(module, path, "tflite", shown_as=path)
        return writers.size_of(path)


def _with_short_names(module: Module) -> Module:
    """A copy whose inner tensors are numbered. Their names are only for people, and a small model's take much room."""
    module = clone(module)
    outputs = {value for function in module.functions if function.is_defined for value in function.body.results}
    for number, value in enumerate(value for op in module.walk() for value in op.results if value not in outputs):
        value.name = f";{number:x}"
    return module


def _has_4_bits(op: Op) -> bool:
    return any(value.dtype is dtypes.I4 for value in op.operands)


def _too_much_ram(least: Fitted, options: Options) -> ConversionError:
    module, held, head = least.module, fullest_step(least.module), head_bytes(least.module)
    operators = text.plural(sum(1 for _ in computing_ops(module)), "operator")
    lines = [
        f"the arena takes at least {text.size(least.size)}, and --max-ram is {text.size(options.max_ram or 0)}",
        f"  {text.size(max(least.size - head, 0))} for the runtime's records of {operators}",
        f"  {text.size(head)} for tensors; these are in use at the peak:",
        *_listed((size, _described(module, each)) for each, size in held),
    ]
    ways = [f"give --max-ram {math.ceil(least.size / 1024)}K"]
    function = module.entries[0]
    floats = {each for each, _ in held if isinstance(each, Value) and each.dtype.is_float}
    if floats and options.quantize is None:
        ways.append("quantize with --quantize int8 --io-type int8")
    elif floats & {*function.arguments, *function.body.results}:
        ways.append("add --io-type int8")
    if any(isinstance(each, Op) and _has_4_bits(each) for each, _ in held):
        ways.append("allow more flash, as 4-bit weights are unpacked in the arena")
    return ConversionError("\n".join(lines), hint=", or ".join([*ways, "give the model a smaller input"]))


def _too_much_flash(module: Module, size: int, options: Options) -> ConversionError:
    constants = {value: op for op in computing_ops(module) for value in op.operands if value.constant is not None}
    weights = min(weight_bytes(module), size)
    lines = [
        f"the file takes at least {text.size(size)}, and --max-flash is {text.size(options.max_flash or 0)}",
        f"  {text.size(size - weights)} for the graph, its scales and its metadata",
        f"  {text.size(weights)} for constants, of which these are the largest:",
        *_listed((constant_bytes(value), f"{_typed(value)} for {_named(op)}") for value, op in constants.items()),
    ]
    ways = [f"give --max-flash {math.ceil(size / 1024)}K"]
    if options.quantize is None and any(value.dtype.is_float for value in constants):
        ways.append("quantize with --quantize int8")
    elif options.quantize is None:
        ways.append("convert the float model with --quantize int8, so that layers can get 4-bit weights")
    elif options.quantize.mode in ("fp16", "int16x8", "auto"):
        ways.append("use --quantize int8")
    if options.quantize is not None and options.max_ram is not None:
        ways.append("allow more RAM, in which 4-bit weights are unpacked")
    return ConversionError("\n".join(lines), hint=", or ".join(ways))


def _listed(items: Iterable[tuple[int, str]]) -> list[str]:
    ranked = sorted(items, key=lambda item: -item[0])
    if rest := ranked[_MOST_LISTED:]:
        ranked[_MOST_LISTED:] = [(sum(size for size, _ in rest), f"{len(rest)} more")]
    return [f"    {text.size(size):>10}  {what}" for size, what in ranked]


def _described(module: Module, held: Value | Op) -> str:
    if isinstance(held, Op):
        return f"scratch memory of {_named(held)}"
    function = module.entries[0]
    if held.producer is not None:
        return f"{_typed(held)} from {_named(held.producer)}"
    names = dict(zip(function.arguments, function.input_names, strict=True))
    return f"{_typed(held)}, " + (
        f"the input '{text.printable(names[held])}'" if held in names else "a loop's variable"
    )


def _typed(value: Value) -> str:
    return f"{type_name(value.dtype)} {list(value.type.sizes or ())}"


def _named(op: Op) -> str:
    return op.source_name.upper() + f" '{text.printable(op.location.name)}'" * bool(op.location.name)
