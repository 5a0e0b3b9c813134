"""The cells of recurrent layers: one step each."""

from __future__ import annotations

from typing import Any

import numpy as np

from litesmith.dialects.kernels.window import Window
from litesmith.importers.keras import ops
from litesmith.importers.keras.config import leaves
from litesmith.importers.keras.layer import Layer
from litesmith.importers.keras.layers.activations import activated
from litesmith.importers.keras.layers.basic import biased, refuse_training
from litesmith.importers.keras.layers.windows import window_options
from litesmith.importers.keras.registry import lowering
from litesmith.importers.keras.tensor import Size, Tensor, builder

Step = tuple[Tensor, list[Tensor]]
"""What a cell returns: its output, and its next states."""


def _cell_weights(cell: Layer) -> list[Any]:
    if cell.config.get("dropout") or cell.config.get("recurrent_dropout"):
        refuse_training(cell)
    return cell.weights_if(True, True, cell.config.get("use_bias", True))


@lowering("SimpleRNNCell")
def simple_cell(cell: Layer, x: Tensor, states: Any) -> Step:
    (kernel, recurrent, bias), (h,) = _cell_weights(cell), leaves(states)
    h = activated(cell, biased(x @ kernel, bias) + h @ recurrent)
    return h, [h]


@lowering("LSTMCell", "CuDNNLSTMCell")
def lstm_cell(cell: Layer, x: Tensor, states: Any) -> Step:
    (kernel, recurrent, bias), (h, c) = _cell_weights(cell), states
    if cell.spec.kind == "CuDNNLSTMCell":
        kernel, recurrent, bias = _from_cudnn(cell, 4)
        bias = ops.sum(bias, 0)
    return _lstm_step(cell, biased(x @ kernel, bias) + h @ recurrent, c, -1)


@lowering("ConvLSTMCell")
def conv_lstm_cell(cell: Layer, x: Tensor, states: Any) -> Step:
    (kernel, recurrent, bias), (h, c), layout = _cell_weights(cell), states, cell.config.get("data_format")
    gates = ops.channels_last(lambda x: biased(ops.conv(x, kernel, **window_options(cell)), bias), x, layout)
    gates += ops.conv(h, recurrent, padding="same", data_format=layout)
    return _lstm_step(cell, gates, c, 1 if layout == "channels_first" else -1)


def _lstm_step(cell: Layer, gates: Tensor, c: Tensor, axis: int) -> Step:
    i, f, candidate, o = ops.split(gates, 4, axis)
    i, f, o = (activated(cell, gate, "recurrent_activation") for gate in (i, f, o))
    c = f * c + i * activated(cell, candidate)
    h = o * activated(cell, c)
    return h, [h, c]


@lowering("GRUCell", "CuDNNGRUCell")
def gru_cell(cell: Layer, x: Tensor, states: Any) -> Step:
    kernel, recurrent, bias = _from_cudnn(cell, 3) if cell.spec.kind == "CuDNNGRUCell" else _cell_weights(cell)
    (h,), units, resets_after = leaves(states), recurrent.static_size(0), cell.config.get("reset_after")
    input_bias, recurrent_bias = bias if resets_after and bias is not None else (bias, None)
    x_gates, x_candidate = ops.array_split(biased(x @ kernel, input_bias), [2 * units], -1)
    if resets_after:
        h_gates, h_candidate = ops.array_split(biased(h @ recurrent, recurrent_bias), [2 * units], -1)
    else:
        h_gates = h @ recurrent[:, : 2 * units]
    if cell.config.get("recurrent_activation") in ("sigmoid", "hard_sigmoid"):  # Elementwise, so once serves both.
        update, reset = ops.split(activated(cell, x_gates + h_gates, "recurrent_activation"), 2, -1)
    else:
        update, reset = (activated(cell, gate, "recurrent_activation") for gate in ops.split(x_gates + h_gates, 2, -1))
    remembered = reset * h_candidate if resets_after else (reset * h) @ recurrent[:, 2 * units :]
    candidate = activated(cell, x_candidate + remembered)
    h = candidate + update * (h - candidate)
    return h, [h]


def _from_cudnn(cell: Layer, gates: int) -> list[Tensor]:
    """Converts cuDNN's weights, which transpose each gate's matrices and have separate input and state biases."""
    cell.config.update(activation="tanh", recurrent_activation="sigmoid", reset_after=True)
    *matrices, bias = (weight.value.array for weight in cell.weights)
    plain = [np.hstack([part.reshape(part.shape[::-1]).T for part in np.hsplit(each, gates)]) for each in matrices]
    return [ops.cast(array, cell.dtype) for array in (*plain, bias.reshape(2, -1))]


@lowering("StackedRNNCells")
def stacked_cells(stack: Layer, x: Tensor, states: Any) -> Step:
    remaining = leaves(states)
    updated: list[Tensor] = []
    for cell in cells_in(stack):
        count = state_count(cell)
        x, new_states = cell(x, remaining[:count])
        remaining, updated = remaining[count:], updated + leaves(new_states)
    return x, updated


def cells_in(cell: Layer) -> list[Layer]:
    return [cell.inner(member, member.name) for member in cell.spec.members] or [cell]


def state_count(cell: Layer) -> int:
    return 2 if "LSTM" in cell.spec.kind else 1


def state_shapes(cell: Layer, x: Tensor) -> list[list[Size]]:
    """Returns the shapes of a cell's states, for the time-major sequence `x`."""
    if cell.spec.kind != "ConvLSTMCell":
        units = [each.config["units"] for each in cells_in(cell)]
        return [
            [x.size(1), size]
            for each, size in zip(cells_in(cell), units, strict=True)
            for _ in range(state_count(each))
        ]
    is_first, rank, options = cell.config.get("data_format") == "channels_first", x.ndim - 3, window_options(cell)
    strides, dilations = (ops.per_axis(options.get(key, 1), rank) for key in ("strides", "dilation_rate"))
    *size, _, filters = cell.spec.weights[0].shape
    window = Window(tuple(size), strides, dilations, options.get("padding", "valid").upper())
    spatial = window.output(x.value.shape[3:] if is_first else x.value.shape[2:-1])
    sizes = [length if isinstance(length, int) else Tensor(builder().size(length, x.value)) for length in spatial]
    return [[x.size(1), filters // 4, *sizes] if is_first else [x.size(1), *sizes, filters // 4]] * 2
