"""Recurrent layers, as plain loops over their cells. Later passes hoist, fuse or unroll them."""

from __future__ import annotations

import re
from typing import Any

from litesmith.dialects.tf import TfBuilder
from litesmith.dialects.tf.loops import scan
from litesmith.dialects.tf.variables import AssignVariableOp, ReadVariableOp, VarHandleOp
from litesmith.errors import ConversionError
from litesmith.importers.keras import ops
from litesmith.importers.keras.config import CELL_OF, leaves
from litesmith.importers.keras.layer import Layer
from litesmith.importers.keras.layers.cells import Step, cells_in, state_count, state_shapes
from litesmith.importers.keras.registry import UNSUPPORTED_HINT, lowering
from litesmith.importers.keras.tensor import Size, Tensor, builder, building, dtype_named
from litesmith.ir import Dense, Value


@lowering("RNN", *CELL_OF)
def rnn(layer: Layer, inputs: Any, initial_state: Any = None, constants: Any = None) -> Any:
    _refuse_constants(layer, constants)
    x, *states = leaves(inputs)
    sequence, last_states = _run(layer, _as_seen(layer, x, initial_state), states or _listed(initial_state))
    if layer.config.get("return_sequences") and layer.config.get("go_backwards"):
        sequence = ops.flip(sequence, _time_axis(layer))
    output = sequence.with_mask(_output_mask(layer, x))
    return [output, *last_states] if layer.config.get("return_state") else output


@lowering("Bidirectional")
def bidirectional(layer: Layer, inputs: Any, initial_state: Any = None, constants: Any = None) -> Any:
    _refuse_constants(layer, constants)
    x, *states = leaves(inputs)
    states, forward, backward = (
        states or _listed(initial_state),
        layer.part("forward_layer"),
        layer.part("backward_layer"),
    )
    results = []
    for part, own_states in ((forward, states[: len(states) // 2]), (backward, states[len(states) // 2 :])):
        returns_sequences = part.config.get("return_sequences")
        part.config["zero_output_for_mask"] = (
            returns_sequences and layer.version >= (2, 2) and not layer.version.is_standalone
        )
        y, last_states = _run(part, _as_seen(layer, x, initial_state), own_states)
        # Keras flips what the second layer gives, whichever way that layer goes.
        if returns_sequences and bool(part.config.get("go_backwards")) != (part is backward):
            y = ops.flip(y, _time_axis(part))
        results.append((y, last_states))
    ((first, first_states), (second, second_states)), mode = results, layer.config.get("merge_mode")
    merges = {"concat": lambda a, b: ops.concatenate([a, b], -1), "sum": ops.add, "mul": ops.multiply}
    merged = (
        [first, second] if mode is None else [(first + second) / 2 if mode == "ave" else merges[mode](first, second)]
    )
    outputs = [y.with_mask(_output_mask(forward, x)) for y in merged]
    if forward.config.get("return_state"):
        outputs += first_states + second_states
    return outputs if len(outputs) > 1 else outputs[0]


def _refuse_constants(layer: Layer, constants: Any) -> None:
    if constants is not None or layer.config.get("num_constants"):
        raise ConversionError("an RNN that hands constants to its cell is not supported", hint=UNSUPPORTED_HINT)


def _listed(states: Any) -> list[Tensor]:
    return [] if states is None else leaves(states)


def _as_seen(layer: Layer, x: Tensor, initial_state: Any) -> Tensor:
    """Returns `x` with the mask that the layer sees. Keras 3 passes it only if `x` is the sole tensor argument."""
    is_hidden = layer.version >= (3, 0) and initial_state is not None and not layer.was_given_mask
    return x.with_mask(None) if is_hidden else x


def _time_axis(layer: Layer) -> int:
    return 0 if layer.config.get("time_major") else 1


def _output_mask(layer: Layer, x: Tensor) -> Tensor | None:
    return x.mask if layer.config.get("return_sequences") and layer.version < (3, 16) else None


def _run(layer: Layer, x: Tensor, states: list[Tensor]) -> Step:
    """The last output, or all outputs in the order of the input's steps; and the last states."""
    if layer.version < (2, 2, 3) and layer.part("cell").spec.members and (states or layer.config.get("return_state")):
        raise ConversionError(
            "before 2.2.3, Keras listed the states of stacked cells in reverse, which is not supported"
        )
    time_axis, returns_sequences = _time_axis(layer), layer.config.get("return_sequences")
    sequences = [ops.swapaxes(each, 0, time_axis) for each in (x, x.mask) if each is not None]
    shapes = state_shapes(layer.part("cell"), sequences[0])
    variables = _variables(layer, shapes) if layer.config.get("stateful") else []
    starts_from_zero = not states and not variables
    # A given state has its own batch symbol. The loop is optimized only if that provably equals the input's.
    states = [ops.broadcast_to(state, shape) for state, shape in zip(states, shapes, strict=bool(states))]
    states = _first_states(layer, states, variables) or [ops.zeros(shape, layer.dtype) for shape in shapes]
    if x.mask is not None:
        sequences[1] = ops.reshape(ops.cast(sequences[1], "bool"), [*ops.shape(sequences[1])[:2], *[1] * (x.ndim - 2)])

    # The output is one of the states, unless masked steps make the two differ.
    output_index = len(states) - state_count(cells_in(layer.part("cell"))[-1])
    zeroes_masked = layer.config.get("zero_output_for_mask")
    # When Keras unrolls a backward loop, it does not reverse the mask with which it zeroes the outputs.
    zeroes_mirrored = all(
        (zeroes_masked, returns_sequences, x.mask is not None, *map(layer.config.get, ("unroll", "go_backwards")))
    )
    zeroes_masked = zeroes_masked and not zeroes_mirrored
    is_custom = layer.part("cell").spec.kind not in (*CELL_OF.values(), "StackedRNNCells")
    tracks_output = is_custom or (x.mask is not None and bool(zeroes_masked or not starts_from_zero))
    is_old_loop = layer.version.is_standalone and layer.version < (2, 2, 5) and not layer.config.get("unroll")
    if is_old_loop and x.mask is not None:
        tracks_output, output_index = is_custom, 0  # A masked step gives the first state.
        if len(cells_in(layer.part("cell"))) > 1:
            raise ConversionError("before 2.2.5, Keras gave a masked step of stacked cells the wrong cell's output")
    count = len(states)

    def step(inside: TfBuilder, items: list[Value], carried: list[Value]) -> tuple[list[Value], list[Value]]:
        with building(inside):
            old = [Tensor(value) for value in carried]
            output, new = layer.part("cell")(Tensor(items[0]), old[:count])
            new = [*leaves(new), *[output] * tracks_output]
            if x.mask is not None:
                kept = [*old[:count], *[0 if zeroes_masked else old[-1]] * tracks_output]
                new = [ops.where(Tensor(items[1]), now, before) for now, before in zip(new, kept, strict=True)]
            values = [state.value for state in new]
            return [values[-1 if tracks_output else output_index]] if returns_sequences else [], values

    carried = [*states, *[ops.zeros(shapes[output_index], layer.dtype)] * tracks_output]
    inputs, start = ([each.value for each in group] for group in (sequences, carried))
    stacks, finals = scan(builder(), step, inputs, start, reverse=bool(layer.config.get("go_backwards")))
    _store(variables, finals)
    if returns_sequences:
        steps = ops.where(ops.flip(sequences[1], 0), Tensor(stacks[0]), 0) if zeroes_mirrored else Tensor(stacks[0])
        output = ops.swapaxes(steps, 0, time_axis)
    else:
        output = Tensor(finals[-1 if tracks_output else output_index])
    return output, [Tensor(value) for value in finals[:count]]


def _variables(layer: Layer, shapes: list[list[Size]]) -> list[Value]:
    if any(other.spec is not layer.spec for other in layer.earlier_calls()):
        raise ConversionError(
            f"the stateful layer '{layer.name}' is in several models or wrappers, whose states cannot be joined",
            hint="if these are different layers, give them different names",
        )
    handles = []
    for index, shape in enumerate(shapes):
        sizes = tuple(size for size in shape if isinstance(size, int))
        if len(sizes) < len(shape):
            raise ConversionError("a stateful layer needs a fixed batch size", hint="give one with --input NAME=1,...")
        zeros = Dense.splat(0, dtype_named(layer.dtype), sizes)
        name = re.sub(r"#\d+", "", layer.path)  # Each call of a shared layer continues from the previous state.
        handles.append(builder().op(VarHandleOp, shared_name=f"{name}/state_{index}", initial_value=zeros))
    return handles


def _first_states(layer: Layer, given: list[Tensor], variables: list[Value]) -> list[Tensor]:
    stored = [Tensor(builder().op(ReadVariableOp, handle)) for handle in variables]
    if not (given and stored and layer.version < (3, 0)):
        return given or stored
    # Keras 2 uses the given states only while the stored ones are all zero.
    is_started = ops.any(ops.stack([ops.any(state != 0) for state in stored]))
    return [ops.where(is_started, old, new) for old, new in zip(stored, given, strict=True)]


def _store(variables: list[Value], states: list[Value]) -> None:
    for handle, state in zip(variables, states, strict=False):
        builder().create(AssignVariableOp, [handle, state])
