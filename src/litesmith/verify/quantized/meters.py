"""Measures each output in the way that its user reads it: as values, class scores, tokens, labels or detections."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from litesmith.ir import Array, Module
from litesmith.runtime.calls import Call, Outputs, by_signature
from litesmith.verify.metrics import decibels
from litesmith.verify.quantized.detections import DetectionLayout, Matcher, find_anchor_axis, find_layout, read_anchors
from litesmith.verify.quantized.fidelity import BEST_SNR, Fidelity, Kind, OutputFidelity
from litesmith.verify.quantized.origins import Origin, origins_of
from litesmith.verify.quantized.parts import Parts

_NAMED_AS_SCORES = re.compile("logit|class", re.IGNORECASE)
_NAMED_AS_VALUES = re.compile("embed|feature|hidden|state|pool|latent|box", re.IGNORECASE)
_LARGE_VOCABULARY = 8000

_DEEPEST_LOGIT = 100.0
"""A logit so far below the greatest of its row stands for a probability of 0, as a mask's -inf does."""


_Meter: TypeAlias = "_Labels | _Tokens | _Numbers | _Detections"
"""Measures one kind of output. Its `measure` gives None if there is nothing to compare."""


class FidelityMeter:
    """Measures a model's outputs. The kind of each is inferred from the graph, and from its float values `want`."""

    def __init__(self, module: Module, calls: Sequence[Call], want: Outputs, *, is_generated: bool = False) -> None:
        functions = {function.signature_key: function for function in module.entries}
        self._meters = {
            key: _choose_meters(origins_of(functions[key]), outputs, is_real_data=not is_generated)
            for key, outputs in by_signature(calls, want).items()
        }

    def measure(self, calls: Sequence[Call], want: Outputs, got: Outputs) -> Fidelity:
        wanted, given, found, unmeasured = by_signature(calls, want), by_signature(calls, got), [], []
        for key in wanted:
            prefix = f"{key}/" if len(self._meters) > 1 else ""
            for name, meter in self._meters[key].items():
                with np.errstate(all="ignore"):
                    output = meter.measure(name, wanted[key], given[key])
                if output is None:
                    unmeasured.append(prefix + name)
                else:
                    found.append(output._replace(name=prefix + output.name))
        return Fidelity(tuple(found), len(calls), tuple(unmeasured))


def measure(
    module: Module, calls: Sequence[Call], want: Outputs, got: Outputs, *, is_generated: bool = False
) -> Fidelity:
    """Compares the outputs of two forms of `module` for the same calls."""
    return FidelityMeter(module, calls, want, is_generated=is_generated).measure(calls, want, got)


def _choose_meters(origins: Mapping[str, Origin], want: Outputs, *, is_real_data: bool) -> dict[str, _Meter]:
    meters: dict[str, _Meter] = {}
    after_nms = [{name: array for name, array in each.items() if origins[name].follows_nms} for each in want]
    if layout := find_layout(after_nms):
        meters[layout.boxes[0]] = _Detections(layout, want)
    for name in filter(want[0].__contains__, origins):
        origin = origins[name]
        arrays = [each[name] for each in want if each[name].size]
        if layout and name in (*layout.outputs, layout.counter):
            continue
        if not arrays or (arrays[0].dtype.kind not in "fcV" and not (origin.is_rounded and _has_many_levels(arrays))):
            meters[name] = _Labels(is_unordered=origin.is_ranking or origin.follows_nms)
        elif _holds_tokens(name, origin, arrays):
            meters[name] = _Tokens()
        else:
            meters[name] = _Numbers(name, origin, arrays, is_real_data)
    return meters


class _Labels:
    """Integers, booleans or strings, which are right or wrong."""

    def __init__(self, *, is_unordered: bool) -> None:
        self._is_unordered = is_unordered

    def measure(self, name: str, want: Outputs, got: Outputs) -> OutputFidelity | None:
        equal = total = 0
        for wanted, given in ((a[name], b[name]) for a, b in zip(want, got, strict=True)):
            total += max(wanted.size, given.size)
            if self._is_unordered and wanted.size and wanted.ndim and wanted.shape[:-1] == given.shape[:-1]:
                equal += int((wanted[..., None] == given[..., None, :]).any(-1).sum())
            else:
                size = min(wanted.size, given.size)
                equal += int(np.sum(wanted.ravel()[:size] == given.ravel()[:size]))
        return OutputFidelity(name, "labels", agreement=100 * equal / total) if total else None


class _Tokens:
    """A language model's logits. The perplexity grows by about the exponential of the divergence."""

    def measure(self, name: str, want: Outputs, got: Outputs) -> OutputFidelity | None:
        return measure_tokens(name, _pairs(name, want, got))


def measure_tokens(name: str, pairs: Sequence[tuple[Array, Array]]) -> OutputFidelity | None:
    """The divergence and the agreement of pairs of float and quantized logits; None if the float ones are flat."""
    totals = np.zeros(5)
    for wanted, given in pairs:
        before, after = log_softmax(wanted), log_softmax(given)
        signal, error = before.var(-1).sum(), (after - before).var(-1).sum()
        divergence = np.sum(np.exp(before) * (before - after))
        totals += [len(before), signal, error, divergence, np.sum(before.argmax(-1) == after.argmax(-1))]
    rows, signal, error, divergence, agreeing = totals.tolist()
    if not signal:
        return None
    divergence = max(0.0, divergence / rows)
    return OutputFidelity(name, "tokens", _as_snr(error / signal), 100 * agreeing / rows, divergence=divergence)


class _Numbers:
    """Real numbers, measured part by part. For class scores it also compares the answers, and for anchors the boxes."""

    def __init__(self, name: str, origin: Origin, want: list[Array], is_real_data: bool) -> None:
        want = list(map(_widened, want))
        is_single = origin.has_scores and all(array.ndim <= 2 and array.shape[1:] in ((), (1,)) for array in want)
        self._is_binary = is_single and all(array.min() >= 0 and array.max() <= 1 for array in want)
        is_distribution = self._is_binary or all(map(_sums_to_one, want))
        self._parts = Parts(want, has_scores=origin.has_scores or is_distribution, is_real_data=is_real_data)
        self._has_rows = all(map(_is_one_row_each, want))
        self._kind: Kind = "values"
        if is_distribution:
            self._kind = "probabilities"
        elif not origin.has_scores and len(self._parts.parts) == 1 and _holds_logits(name, want):
            self._kind = "scores"
        self._anchors = find_anchor_axis(want) if origin.has_scores and origin.is_joined and is_real_data else None
        if self._anchors is not None and self._kind == "values":
            self._kind = "detections"
            self._matcher = Matcher([read_anchors(array, self._anchors, array) for array in want])

    def measure(self, name: str, want: Outputs, got: Outputs) -> OutputFidelity | None:
        pairs, parts = _pairs(name, want, got), self._parts.parts
        if not pairs or not parts:
            return None
        ratios = self._parts.noise_ratios(*zip(*pairs, strict=True))
        worst = int(np.argmax(ratios))
        found = OutputFidelity(name, self._kind, _as_snr(ratios[worst]), part=str(parts[worst]) if parts[1:] else None)
        if self._kind == "detections":
            return found._replace(agreement=self._matched_anchors(pairs))
        if self._kind == "values" and not self._has_rows:
            return found
        agreement, loss = self._answers(pairs)
        return found._replace(agreement=agreement, top1_loss=None if self._kind == "values" else loss)

    def _answers(self, pairs: list[tuple[Array, Array]]) -> tuple[float, float]:
        """The top-1 agreement, and the accuracy lost if the float model's probabilities are true, both in per cent.

        A changed answer costs the difference between the two classes' probabilities: little where they nearly tied.
        """
        agreeing, losses = [], []
        for pair in pairs:
            if self._is_binary:
                before, after = (np.stack([1 - each.ravel(), each.ravel()], -1) for each in pair)
            else:
                before, after = (each.reshape(-1, each.shape[-1]) for each in pair)
            answers = after.argmax(-1)
            chances = before if self._kind == "probabilities" else np.exp(log_softmax(before))
            agreeing.append(answers == before.argmax(-1))
            losses.append(chances.max(-1) - chances[np.arange(len(answers)), answers])
        return 100 * float(np.concatenate(agreeing).mean()), 100 * float(np.concatenate(losses).mean())

    def _matched_anchors(self, pairs: list[tuple[Array, Array]]) -> float | None:
        assert self._anchors is not None
        matches = [
            self._matcher.match(*(read_anchors(each, self._anchors, pair[0]) for each in pair)) for pair in pairs
        ]
        return _matched_share(matches)


class _Detections:
    """The outputs of a detector with non-maximum suppression, measured together."""

    def __init__(self, layout: DetectionLayout, want: Outputs) -> None:
        self._layout, self._matcher = layout, Matcher([layout.read(each) for each in want])
        self._parts = {}
        pairs = [self._matcher.match(layout.read(each), layout.read(each))[0] for each in want]
        for name in layout.outputs:
            rows = self._matched_rows(name, want, pairs, side=0)
            if rows.size and not np.array_equal(rows, np.rint(rows)):
                # Confident scores lie close together, so their mean must count as signal.
                self._parts[name] = Parts([rows], has_scores=True, is_real_data=False)

    def measure(self, name: str, want: Outputs, got: Outputs) -> OutputFidelity | None:
        matches = [self._matcher.match(*map(self._layout.read, pair)) for pair in zip(want, got, strict=True)]
        if (share := _matched_share(matches)) is None:
            return None
        pairs, ratios = [pairs for pairs, _ in matches], {}
        for output, parts in self._parts.items():
            wanted, given = self._matched_rows(output, want, pairs, 0), self._matched_rows(output, got, pairs, 1)
            if wanted.size and parts.parts:
                ratios[output] = max(parts.noise_ratios([wanted], [given]))
        found = OutputFidelity(", ".join(self._layout.outputs), "detections", agreement=share)
        if not ratios:
            return found
        worst = max(ratios, key=ratios.__getitem__)
        return found._replace(snr_db=_as_snr(ratios[worst]), part=worst if len(ratios) > 1 else None)

    def _matched_rows(self, name: str, outputs: Outputs, pairs: list[list[tuple[int, int]]], side: int) -> Array:
        chosen = zip(outputs, pairs, strict=True)
        return np.concatenate([self._layout.rows(each, name)[[pair[side] for pair in own]] for each, own in chosen])


def _matched_share(matches: list[tuple[list[tuple[int, int]], int]]) -> float | None:
    matched, unmatched = sum(len(pairs) for pairs, _ in matches), sum(count for _, count in matches)
    return 100 * matched / (matched + unmatched) if matched + unmatched else None


def _pairs(name: str, want: Outputs, got: Outputs) -> list[tuple[Array, Array]]:
    """The float and the quantized array of each call in which they are not empty, the latter cut or padded to fit."""
    pairs = []
    for wanted, given in ((a[name], b[name]) for a, b in zip(want, got, strict=True)):
        if wanted.shape != given.shape:
            given = np.pad(given.ravel()[: wanted.size], (0, max(0, wanted.size - given.size))).reshape(wanted.shape)
        if wanted.size:
            pairs.append((_widened(wanted), _widened(given)))
    return pairs


def _widened(array: Array) -> Array:
    return array if array.dtype.kind in "fc" and array.dtype.itemsize >= 4 else array.astype(np.float32)


def _as_snr(noise_ratio: float) -> float:
    return -BEST_SNR if math.isnan(noise_ratio) else max(-BEST_SNR, min(BEST_SNR, decibels(1, noise_ratio)))


def log_softmax(logits: Array) -> Array:
    """The log-probabilities, as a matrix of rows. NaN counts as the least logit."""
    rows = logits.reshape(-1, logits.shape[-1])
    shifted = np.fmax(rows - rows.max(-1, keepdims=True), -_DEEPEST_LOGIT)
    return np.asarray(shifted - np.log(np.exp(shifted, dtype=np.float64).sum(-1, keepdims=True)).astype(rows.dtype))


def _has_many_levels(arrays: list[Array]) -> bool:
    return len(np.unique(np.concatenate([np.unique(array) for array in arrays]))) > 16


def _is_one_row_each(array: Array) -> bool:
    """Whether it has the shape of a classifier's output."""
    return array.dtype.kind == "f" and array.ndim >= 1 and array.shape[-1] > 1 and math.prod(array.shape[1:-1]) == 1


def _sums_to_one(array: Array) -> bool:
    is_wide = array.dtype.kind == "f" and array.ndim >= 1 and array.shape[-1] > 1
    return is_wide and bool(array.min() >= 0 and np.allclose(array.sum(-1), 1, atol=0.01))


def _holds_tokens(name: str, origin: Origin, arrays: list[Array]) -> bool:
    first = arrays[0]
    is_large = first.ndim == 3 and first.shape[-1] >= _LARGE_VOCABULARY and "logit" in name.lower()
    return first.dtype.kind == "f" and not origin.has_scores and (origin.is_vocabulary or is_large)


def _holds_logits(name: str, arrays: list[Array]) -> bool:
    """Whether its name says so, or else each row read as logits favours one class, and not always the same one."""
    if any(array.dtype.kind != "f" or array.shape[-1:] != arrays[0].shape[-1:] for array in arrays):
        return False
    if _NAMED_AS_SCORES.search(name) and arrays[0].ndim and arrays[0].shape[-1] > 1:
        return True
    if _NAMED_AS_VALUES.search(name) or not all(map(_is_one_row_each, arrays)):
        return False
    rows = np.concatenate([array.reshape(-1, array.shape[-1]) for array in arrays])
    is_rectified = np.mean(rows == 0) > 0.05
    if is_rectified or len(set(rows.argmax(-1).tolist())) == 1:
        return False
    chances = log_softmax(rows)
    return bool(np.exp(chances.max(-1)).mean() >= 0.3 and np.median(chances) > -_DEEPEST_LOGIT)
