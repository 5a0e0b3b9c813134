"""Walks a model's graph of layers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from litesmith.errors import ConversionError, Problem
from litesmith.importers.keras import ops
from litesmith.importers.keras.config import WHOLE, Graph, LayerSpec, Ref, decode, leaves, map_nested
from litesmith.importers.keras.layer import Layer, described, lowering_of, unsupported
from litesmith.importers.keras.registry import lowering
from litesmith.importers.keras.tensor import Tensor
from litesmith.ir.names import result_name

Call = tuple[str, int]
"""A layer's name, and which of its calls."""

_DAMAGED = "the file is damaged; save the model again"
_MISWIRED = "save the model again, as a .keras file: Keras 2 miswires an .h5 file where nested models share a layer"


def calls_needed_for(graph: Graph, wanted: Any, given: Mapping[str, object]) -> list[Call]:
    """Returns the calls that the `Ref`s in `wanted` depend on, in dependency order. It stops at `given` layers."""
    needs: dict[Call, list[Call]] = {}
    finished: dict[Call, None] = {}
    pending = [(call, False) for call in reversed(_calls_in(wanted))]
    while pending:
        call, is_ready = pending.pop()
        name, index = call
        if is_ready or name in given:
            finished[call] = None
        elif call not in finished:
            if call in needs or not 0 <= index < len(graph.nodes.get(name, ())):
                fault = "depends on its own output" if call in needs else "is used, but never called"
                raise ConversionError(f"the layer '{name}' {fault}", hint=_MISWIRED)
            needs[call] = _calls_in(list(graph.nodes[name][index]))
            pending += [(call, True), *((needed, False) for needed in reversed(needs[call]))]
    return _deepest_first(list(finished), needs)


def _deepest_first(calls: list[Call], needs: dict[Call, list[Call]]) -> list[Call]:
    """Sorts calls into Keras's execution order, which matters for layers that keep state or clear a mask."""
    depths: dict[Call, int] = {}
    layer_depths: dict[str, int] = {}
    for call in reversed(calls):
        depth = depths[call] = layer_depths[call[0]] = max(depths.get(call, 0), layer_depths.get(call[0], 0))
        for needed in needs.get(call, ()):
            depths[needed] = max(depths.get(needed, 0), depth + 1)
    return sorted(depths, key=lambda call: -depths[call])


def _calls_in(nest: Any) -> list[Call]:
    return [(ref.layer, ref.node) for ref in leaves(nest) if isinstance(ref, Ref)]


def run_graph(model: Layer, wanted: Any, given: Mapping[str, Tensor]) -> Any:
    """Converts the calls that `wanted` needs, and returns it with a tensor in place of each `Ref`."""
    graph = model.spec.graph
    assert graph is not None
    members = {member.name: member for member in model.spec.members}
    results: dict[Call, Any] = {}

    def resolved(ref: Any) -> Any:
        if not isinstance(ref, Ref):
            return ref
        outputs = results[ref.layer, ref.node]
        if ref.position >= len(leaves(outputs)):
            raise ConversionError(f"the layer '{ref.layer}' has no output {ref.position}", hint=_DAMAGED)
        return outputs if ref.position == WHOLE else leaves(outputs)[ref.position]

    for name, index in calls_needed_for(graph, wanted, given):
        if name in given:
            results[name, index] = given[name]
            continue
        layer = model.inner(members[name], f"{name}#{index + 1}" if index else name)
        args, kwargs = map_nested(resolved, list(graph.nodes[name][index]))
        results[name, index] = layer(*args, **kwargs)
        for position, output in enumerate(leaves(results[name, index])):
            if isinstance(output, Tensor) and not output.value.name:
                output.value.name = result_name(layer.path, position)
    return map_nested(resolved, wanted)


@lowering("Functional", "Sequential")
def inner_model(model: Layer, inputs: Any) -> Any:
    graph = model.spec.graph
    assert graph is not None
    refs = leaves(graph.inputs)
    is_named = isinstance(inputs, dict) and refs[0].layer in inputs
    if model.spec.kind == "Sequential" and len(leaves(inputs)) > 1 and not is_named:
        return run_graph(model, graph.outputs, {refs[0].layer: inputs})
    tensors = leaves(_chosen(inputs, graph.inputs))
    members = {member.name: member for member in model.spec.members}
    given = {ref.layer: _conformed(x, members[ref.layer]) for ref, x in zip(refs, tensors, strict=True)}
    outputs = run_graph(model, graph.outputs, given)
    return outputs[0] if isinstance(outputs, list) and len(outputs) == 1 else outputs


def _chosen(given: Any, wanted: Any) -> Any:
    """The entries of a dict that a model takes: by the keys of its inputs, or else by their layers' names."""
    if not isinstance(given, dict):
        return given
    if isinstance(wanted, dict):
        return (
            {key: _chosen(given[key], inner) for key, inner in wanted.items()}
            if wanted.keys() <= given.keys()
            else given
        )
    names = [ref.layer for ref in leaves(wanted)]
    return [given[name] for name in names] if given.keys() >= set(names) else given


def declared_shape(input_layer: LayerSpec) -> list[int | None] | None:
    shape = decode(input_layer.config.get("batch_shape") or input_layer.config.get("batch_input_shape"))
    if shape is not None and not all(size is None or (type(size) is int and size < 1 << 31) for size in shape):
        raise ValueError(f"{shape} is no shape")
    return None if shape is None else list(shape)


def _conformed(x: Tensor, input_layer: LayerSpec) -> Tensor:
    """Adapts `x` to an input layer as Keras does: casts it, and adds or drops a last axis of size 1."""
    shape, dtype, y = declared_shape(input_layer), input_layer.config.get("dtype"), x
    if shape is not None and x.ndim == len(shape) + 1 and x.shape[-1] == 1:
        y = ops.squeeze(x, -1)
    elif shape is not None and x.ndim == len(shape) - 1 and shape[-1] == 1:
        y = ops.expand_dims(x, -1)
    y = ops.cast(y, "float32" if dtype in ("float16", "bfloat16") else dtype)
    return x if y.value is x.value else y.with_mask(x.mask)


def unsupported_layers(model: LayerSpec, calls: list[Call]) -> list[Problem]:
    """One problem for each kind of layer that these calls need and that has no lowering."""
    members = {member.name: member for member in model.members}
    first: dict[str, tuple[LayerSpec, str]] = {}
    counts: Counter[str] = Counter()
    for name in dict.fromkeys(name for name, _ in calls):
        for spec, path in _without_lowering(members[name], name):
            what = path if spec.kind == "Lambda" else described(spec)
            first.setdefault(what, (spec, path))
            counts[what] += 1
    return [unsupported(*first[what], others=count - 1) for what, count in counts.items()]


def _without_lowering(spec: LayerSpec, path: str) -> Iterator[tuple[LayerSpec, str]]:
    if lowering_of(spec) is None:
        yield spec, path
        return
    for inner in (*spec.parts.values(), *spec.members):
        yield from _without_lowering(inner, f"{path}/{inner.name}")
