"""What a language model's conversion adds to the report."""

from __future__ import annotations

from typing import Any, NamedTuple

from litesmith.language.check import Chatted, Guarded
from litesmith.language.decoder import Decoder
from litesmith.report import text


class LanguageFindings(NamedTuple):
    family: str
    layers: int
    weights_by_bits: dict[int, int]
    context: int
    checked_layers: int = 0
    calibration: str = ""
    guard: Guarded | None = None
    chat: Chatted | None = None
    chat_skipped: str = ""

    @staticmethod
    def of(decoder: Decoder) -> LanguageFindings:
        counts: dict[int, int] = {}
        for part in (part for projection in decoder.projections for part in projection.parts):
            counts[part.data.dtype.bits] = counts.get(part.data.dtype.bits, 0) + part.data.size
        return LanguageFindings(decoder.family, len(decoder.layers), dict(sorted(counts.items())), decoder.context)

    @property
    def is_quantized(self) -> bool:
        return 32 not in self.weights_by_bits

    def description(self) -> str:
        weights = text.quantity(sum(self.weights_by_bits.values()))
        return (
            f"{self.family}, {text.plural(self.layers, 'layer')}, {weights} weights, {self.context} tokens of context"
        )

    def rows(self) -> list[tuple[str, str]]:
        rows, total = [], sum(self.weights_by_bits.values())
        if 0 < self.checked_layers < self.layers:
            rows.append(
                ("checked", f"{self.checked_layers} of the {self.layers} layers in float, with one of each kind")
            )
        if self.is_quantized:
            shares = [f"{100 * count / total:.0f} % in {bits} bits" for bits, count in self.weights_by_bits.items()]
            rows += [("weights", ", ".join(shares)), ("calibration", self.calibration)]
        if guard := self.guard:
            change = f"{guard.float_perplexity:.2f} -> {guard.perplexity:.2f}"
            excess = 100 * (guard.perplexity / guard.float_perplexity - 1)
            rows.append(("guard", f"{guard.fidelity} on {guard.tokens} held-out tokens"))
            rows.append(("perplexity", f"{change} ({excess:+.1f} %)"))
        if chat := self.chat:
            answer = f", and answers {chat.answer!r}" if chat.answer else ""
            rows.append(("chat", f"LiteRT-LM renders {chat.conversations} conversations as the source does{answer}"))
        return rows + [("chat", f"not checked: {self.chat_skipped}")] * bool(self.chat_skipped)

    def as_dict(self) -> dict[str, Any]:
        guard = self.guard and {
            "tokens": self.guard.tokens,
            "float_perplexity": self.guard.float_perplexity,
            "perplexity": self.guard.perplexity,
            "divergence": self.guard.fidelity.divergence,
            "agreement": self.guard.fidelity.agreement,
        }
        texts = {"calibration": self.calibration or None, "chat_skipped": self.chat_skipped or None}
        return self._asdict() | texts | {"guard": guard, "chat": self.chat and self.chat._asdict()}
