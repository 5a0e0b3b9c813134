"""Inlining, and the removal of functions that nothing calls."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from litesmith.ir import Builder, CallOp, Function, Location, Module, Op, define_pass
from litesmith.ir.attributes import SymbolRef
from litesmith.ir.cloning import inline_block
from litesmith.ir.inference import infer
from litesmith.passes.canonicalize.control.regions import splice_block


@define_pass("inline")
def inline(module: Module, *, default_pipeline: str = "") -> None:
    """Replaces each call by the body of its function. Recursive calls stay.

    `default_pipeline` is accepted for compatibility and ignored. To simplify the result, add passes after this one.
    """
    functions = _keep_live_functions(module)
    calls = {function: [op for op in function.walk() if isinstance(op, CallOp)] for function in functions.values()}
    if not any(calls.values()):
        return
    mentions = Counter(name for function in functions.values() for name in references(function))
    flat: set[Function] = set()
    for caller in _callees_first(functions, calls):
        for call in calls[caller]:
            callee = functions.get(call.callee)
            if callee is None or callee not in flat or not _can_inline(call, callee):
                continue
            mentions[call.callee] -= 1
            is_last_use = not mentions[call.callee] and _is_private(callee)
            if not is_last_use:
                mentions.update(references(callee))
            _inline_call(call, callee, move=is_last_use)
        flat.add(caller)


@define_pass("symbol-dce")
def remove_unused_functions(module: Module) -> None:
    """Removes the private functions that no public one can reach."""
    _keep_live_functions(module)


def _inline_call(call: CallOp, callee: Function, *, move: bool) -> None:
    builder = Builder.before(call)
    results = (splice_block if move else inline_block)(builder, callee.body, call.operands)
    if move:
        callee.erase()
    if call.location.frames:
        _add_call_site(builder.made, call.location)
    is_refined = False
    for old, new in zip(call.results, results, strict=True):
        new.name = new.name or old.name
        is_refined |= old.type != new.type
        old.replace_with(new)
    following = call.next
    call.erase()
    # Propagate the refined types up to the next call, so that it is inlined with them.
    while is_refined and following is not None and not isinstance(following, CallOp):
        infer(following)
        following = following.next


def _add_call_site(ops: list[Op], site: Location) -> None:
    for op in ops:
        if (inner := op.location).frames:
            op.location = Location(inner.name, inner.frames + site.frames, inner.source_op, inner.fused)


def _can_inline(call: CallOp, callee: Function) -> bool:
    counts = len(call.operands), len(call.results)
    return callee.is_defined and counts == (len(callee.arguments), len(callee.body.results))


def _callees_first(functions: dict[str, Function], calls: dict[Function, list[CallOp]]) -> Iterator[Function]:
    seen: set[Function] = set()
    pending = [(function, False) for function in reversed(functions.values())]
    while pending:
        function, is_ready = pending.pop()
        if is_ready:
            yield function
        elif function not in seen:
            seen.add(function)
            pending.append((function, True))
            pending += ((functions[call.callee], False) for call in calls[function] if call.callee in functions)


def _is_private(function: Function) -> bool:
    return function.sym_visibility != "public" and not function.is_initializer


def _keep_live_functions(module: Module) -> dict[str, Function]:
    """Erases the private functions that nothing reaches, and returns the others by name."""
    functions = {function.sym_name: function for function in module.functions}
    if not any(map(_is_private, functions.values())):
        return functions
    entries = set(module.entries)
    pending = [op for op in module.body if not isinstance(op, Function) or not _is_private(op) or op in entries]
    live = set(pending)
    while pending:
        for name in references(pending.pop()):
            if (function := functions.get(name)) is not None and function not in live:
                live.add(function)
                pending.append(function)
    for function in module.functions:
        if function not in live:
            function.erase()
    return {name: function for name, function in functions.items() if function in live}


def references(root: Op) -> Iterator[str]:
    """Yields the name of each function that `root` or an op inside it refers to, once for each reference."""
    for op in (root, *root.walk()):
        if op.name == "tfl.call_once":
            yield op.attrs["session_init_function"]
        for value in op.attrs.values():
            if isinstance(value, (SymbolRef, tuple, dict)):
                yield from _symbols(value)


def _symbols(attribute: Any) -> Iterator[str]:
    if isinstance(attribute, SymbolRef):
        yield attribute
    elif isinstance(attribute, (tuple, dict)):
        for item in attribute.values() if isinstance(attribute, dict) else attribute:
            if not isinstance(item, int):
                yield from _symbols(item)
