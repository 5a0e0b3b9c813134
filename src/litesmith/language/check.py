"""The check of a language model's graph, the guard on its quantized form, and the check of its container."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from litesmith.errors import Problem
from litesmith.ir import Array
from litesmith.language import reference
from litesmith.language.chat import PLAIN_TEXT, QUESTION
from litesmith.language.decoder import Decoder, Layer
from litesmith.language.engine import Engine, EngineError
from litesmith.language.tokenizer import Tokenizer
from litesmith.runtime.litert import LiteRT
from litesmith.verify.quantized.fidelity import OutputFidelity
from litesmith.verify.quantized.meters import log_softmax, measure_tokens
from litesmith.verify.verdict import TOLERANCE, Verdict

DECODE_WORKER = "litesmith.language.decode_worker"
_CHECKED_STEPS = 8
_GUARD_PROMPT = 16
_ANSWER_TOKENS = 8


class Guarded(NamedTuple):
    """A quantized model against its float form, on held-out text."""

    fidelity: OutputFidelity
    tokens: int
    float_perplexity: float
    perplexity: float


class Chatted(NamedTuple):
    """What LiteRT-LM did with the container."""

    conversations: int
    answer: str


def representative_layers(decoder: Decoder) -> Decoder:
    """The decoder with its first and last layer, and one of each other kind. It has every op that the whole has."""
    kinds: dict[object, int] = {}
    for index, layer in enumerate(decoder.layers):
        kinds.setdefault(_kind(layer), index)
    kept = sorted({*kinds.values(), len(decoder.layers) - 1})
    return decoder._replace(layers=tuple(decoder.layers[index] for index in kept))


def _kind(layer: Layer) -> object:
    return layer.window, layer.rotary


def check_graph(
    decoder: Decoder, path: Path, prefill: Sequence[int], text: Sequence[int], runtime: LiteRT, tolerance: float | None
) -> Verdict:
    """Runs each prefill signature, partly filled, and then decode, against one full pass of the reference.

    The text is long enough for every sliding window to slide.
    """
    chunks = [(min(length - 1, 24), length) for length in (*reversed(prefill), prefill[0])]
    longest_window = max(layer.window or 0 for layer in decoder.layers)
    chunks += [(max(prefill), max(prefill))] * -(-longest_window // max(prefill))
    count = min(decoder.context, sum(count for count, _ in chunks) + _CHECKED_STEPS)
    want, got = _run_both(
        decoder, path, np.resize(text, count).tolist(), chunks, min(_CHECKED_STEPS, count // 2), runtime
    )
    tolerance = TOLERANCE if tolerance is None else tolerance
    error = float(np.abs(got - want).max() / (np.abs(want).max() or 1))
    verdict = Verdict("passed", "", error, tolerance, len(want), reference="one full pass in NumPy", ran_on="LiteRT")
    if error <= tolerance:
        return verdict
    reason = f"the logits differ from the reference's by {error:.2g} of their peak (tolerance {tolerance:.2g})"
    return verdict._replace(status="failed", reason=reason if math.isfinite(error) else "the logits are not finite")


def guard(decoder: Decoder, path: Path, prefill: int, text: Sequence[int], steps: int, runtime: LiteRT) -> Guarded:
    """Measures the file at `path` against the float `decoder`, on up to `steps` tokens after a short prompt."""
    *tokens, last = text[: min(decoder.context, _GUARD_PROMPT + steps + 1)]
    prompt = min(_GUARD_PROMPT, prefill, len(tokens) // 2)
    want, got = _run_both(decoder, path, tokens, [(prompt, prefill)], len(tokens) - prompt, runtime)
    following = np.arange(len(want)), [*tokens[prompt + 1 :], last]
    before, after = (math.exp(-log_softmax(logits)[following].mean()) for logits in (want, got))
    fidelity = measure_tokens("logits", [(want, got)]) or OutputFidelity("logits", "tokens")
    return Guarded(fidelity, len(want), before, after)


def _run_both(
    decoder: Decoder, path: Path, tokens: list[int], chunks: list[tuple[int, int]], steps: int, runtime: LiteRT
) -> tuple[Array, Array]:
    """The logits of the last `steps` tokens, from the reference and from the file. `chunks` are cut to fit."""
    fitted, start, stop = [], 0, len(tokens) - steps
    for count, length in chunks:
        if start < stop and start + length <= decoder.context:  # As in LiteRT-LM, a prefill may not overhang the cache.
            fitted.append((min(count, stop - start), length))
            start += fitted[-1][0]
    with contextlib.closing(runtime):  # Its memory is free again before the next step takes any.
        runtime.load(path)
        runtime.request("decode", tokens, fitted, decoder.context)
        x = reference.embed(decoder, np.array([tokens]))
        for layer in decoder.layers:
            x = reference.run_layer(decoder, layer, x)
        return reference.run_head(decoder, x[0, -steps:]), runtime.finish()[-steps:]


def check_container(path: Path, tokenizer: Tokenizer, context: int, engine: Engine) -> Chatted | Problem:
    """Loads the file in LiteRT-LM, holds its prompts and their tokens against the source's, and chats once."""
    examples = (tokenizer.template or PLAIN_TEXT).examples()
    hint = "put a simpler template in chat_template.jinja, in a copy of the model's folder"
    try:
        engine.load(path)
        for messages, wanted in examples:
            wanted = wanted.removeprefix(tokenizer.start_text)
            if (got := engine.render(messages)) != wanted:
                return Problem(f"LiteRT-LM renders the chat template as {got!r}, and not as {wanted!r}", hint=hint)
            if engine.tokenize(wanted) != tokenizer.encode(wanted):
                return Problem(f"LiteRT-LM's tokens for {wanted!r} are not those of the source's tokenizer")
        has_room = len(tokenizer.encode(examples[0][1])) + _ANSWER_TOKENS < context
        return Chatted(len(examples), "".join(engine.answer(QUESTION, _ANSWER_TOKENS)) if has_room else "")
    except EngineError as error:
        return error.problems[0]
