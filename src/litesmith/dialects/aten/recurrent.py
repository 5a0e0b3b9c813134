"""One layer of a recurrent network. The operands are ONNX's, with its order of the gates."""

from __future__ import annotations

from litesmith.dialects.aten.base import shared
from litesmith.dialects.onnx import recurrent

Rnn = shared("rnn", recurrent.RNN)
Gru = shared("gru", recurrent.GRU)
Lstm = shared("lstm", recurrent.LSTM)
