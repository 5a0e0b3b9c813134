"""Recurrent networks and their cells."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from litesmith.dialects import aten
from litesmith.importers.pytorch.operators.activations import IN_TRAINING
from litesmith.importers.pytorch.operators.products import linear
from litesmith.importers.pytorch.registry import define, operator
from litesmith.importers.pytorch.tensor import Tensor, Unsupported, cat, stack
from litesmith.ir import dtypes, op_class

_SIGMOID, _TANH = aten.REAL_FUNCTIONS["sigmoid"], aten.REAL_FUNCTIONS["tanh"]


def _network(name: str, gates: Sequence[int], **attrs: Any) -> Callable[..., list[Tensor]]:
    """A stack of the op `name`. `gates` has, for each of the op's gates, its position among PyTorch's."""

    def reordered(parameter: Tensor) -> Tensor:
        by_gate = parameter.unflatten(0, [len(gates), -1])
        return by_gate.index_select(0, parameter.b.tensor(gates, dtypes.I32)).flatten(0, 1)

    def network(
        x: Tensor,
        hx: Tensor | Sequence[Tensor],
        params: Sequence[Tensor],
        has_biases: bool,
        num_layers: int,
        dropout: float,
        train: bool,
        bidirectional: bool,
        batch_first: bool,
    ) -> list[Tensor]:
        if train and dropout and num_layers > 1:
            raise Unsupported(IN_TRAINING)
        count, group = 1 + bidirectional, 4 if has_biases else 2
        if len(params) != num_layers * count * group:
            raise Unsupported("it has a projection")
        initial = [hx] if isinstance(hx, Tensor) else hx
        settings = attrs | {"direction": "bidirectional" if bidirectional else "forward", "layout": bool(batch_first)}
        if "activations" in settings:
            settings["activations"] *= count
        finals = []
        for layer in range(num_layers):
            own = [reordered(each) for each in params[layer * count * group :][: count * group]]
            weights, recurrence, *biases = (stack(own[index::group], 0) for index in range(group))
            states = [each.narrow(0, layer * count, count).transpose(0, batch_first) for each in initial]
            bias = cat(biases, 1) if biases else None
            y, *states = x.results(op_class(name), weights, recurrence, bias, None, *states, **settings)
            x = (y if batch_first else y.transpose(1, 2)).flatten(2)
            finals.append([each.transpose(0, batch_first) for each in states])
        return [x, *(cat(each, 0) for each in zip(*finals, strict=True))]

    return network


define(["rnn_tanh.input"], _network("aten.rnn", [0]))
define(["rnn_relu.input"], _network("aten.rnn", [0], activations=("Relu",)))
define(["gru.input"], _network("aten.gru", [1, 0, 2], linear_before_reset=True))
define(["lstm.input"], _network("aten.lstm", [0, 3, 1, 2]))


def _rnn_cell(activation: Any) -> Callable[..., Tensor]:
    return lambda x, hx, w_ih, w_hh, b_ih=None, b_hh=None: (linear(x, w_ih, b_ih) + linear(hx, w_hh, b_hh)).apply(
        activation
    )


define(["rnn_tanh_cell"], _rnn_cell(_TANH))
define(["rnn_relu_cell"], _rnn_cell(aten.Relu))


@operator()
def gru_cell(
    x: Tensor, hx: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor | None = None, b_hh: Tensor | None = None
) -> Tensor:
    given, remembered = (each.split(-1, [hx.size(-1)] * 3) for each in (linear(x, w_ih, b_ih), linear(hx, w_hh, b_hh)))
    reset, update = ((given[gate] + remembered[gate]).apply(_SIGMOID) for gate in (0, 1))
    candidate = (given[2] + reset * remembered[2]).apply(_TANH)
    return candidate + update * (hx - candidate)


@operator()
def lstm_cell(
    x: Tensor, hx: Sequence[Tensor], w_ih: Tensor, w_hh: Tensor, b_ih: Tensor | None = None, b_hh: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    h, c = hx
    inward, forget, candidate, outward = (linear(x, w_ih, b_ih) + linear(h, w_hh, b_hh)).split(-1, [h.size(-1)] * 4)
    c = forget.apply(_SIGMOID) * c + inward.apply(_SIGMOID) * candidate.apply(_TANH)
    return outward.apply(_SIGMOID) * c.apply(_TANH), c
