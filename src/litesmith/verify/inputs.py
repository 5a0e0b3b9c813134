"""Generates seeded inputs for a model, for when the user gives no samples."""

from __future__ import annotations

import enum
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from litesmith.ir import Array, Dim, Function, Type
from litesmith.ir.dims import Atom
from litesmith.verify.input_uses import InputUses, uses_of

if TYPE_CHECKING:
    from litesmith.samples.reading import Sample

T = TypeVar("T")

MOST_ELEMENTS = 1 << 22
"""No dynamic size is chosen that would make an input larger than this."""

_EXTENTS = (32, 64, 128, 256, 512, 1024, 4096, 16384, 65536, 12, 4, 2, 1)
_SEQUENCE_EXTENT = 12
_MASK_NAME = re.compile(r"mask|keep$|padding", re.IGNORECASE)
_EXTENT_NAME = re.compile(r"size|length|width|height", re.IGNORECASE)
_PARTITION_NAME = re.compile(r"splits|(?P<lengths>row_?lengths)", re.IGNORECASE)
_WORDS = b"the of and a to in is for import return if else def class int void = ( ) ; 0 1".split()


class Style(enum.Enum):
    """A distribution of values. Models differ in what they accept and respond to, so the check tries these in turn."""

    NORMAL = enum.auto()
    WIDE = enum.auto()  # Reaches the clamps of activations.
    UNIT = enum.auto()  # Inside the domain of logarithms and roots; indices are small and sorted.
    MILD = enum.auto()  # Every integer and scalar is 1.
    PIXELS = enum.auto()
    FAINT = enum.auto()  # Keeps a model from saturating.


class Sizes(NamedTuple):
    """A choice for the dynamic dimensions."""

    batch: int = 1  # For axis 0.
    extent: int = _SEQUENCE_EXTENT  # For axis 1.
    spread: int = 0  # What each further axis adds. Unequal sizes show swapped axes, but some models need equal ones.
    last: int | None = None  # For the last axis, where it differs.

    def at(self, axis: int, rank: int) -> int:
        if self.last is not None and axis == rank - 1:
            return self.last
        return self.batch if axis == 0 else self.extent + self.spread * (axis - 1)


class InputGenerator:
    """Makes inputs for one signature. `guide` is a simplified form of it, in which the inputs' uses show better."""

    def __init__(self, function: Function, guide: Function | None = None) -> None:
        if guide is None or guide.input_names != function.input_names:
            guide = function
        self._inputs = [
            (name, _ranked(own.type, other.type), uses_of(other))
            for name, own, other in zip(function.input_names, function.arguments, guide.arguments, strict=True)
        ]

    @property
    def is_static(self) -> bool:
        return all(type.is_static for _, type, _ in self._inputs)

    @property
    def has_scalars(self) -> bool:
        return any(type.size == 1 for _, type, _ in self._inputs)

    @property
    def has_parameters(self) -> bool:
        """Whether some input may control the model, so that a rejection may be due to values and not sizes."""
        return any(not type.dtype.is_float or not type.rank or uses.rows for _, type, uses in self._inputs)

    def shapes(self, sizes: Sizes) -> tuple[tuple[int, ...], ...]:
        """A symbol that several axes share gets its size from the first of them, so that `n` and `2 * n` agree."""
        chosen: dict[Atom, int] = {}

        def size(dim: Dim, wanted: int) -> int:
            if isinstance(dim, int):
                return dim
            terms = dim.terms.items()
            return max(sum(c * math.prod(chosen.setdefault(atom, wanted) for atom in atoms) for atoms, c in terms), 1)

        return tuple(
            tuple(size(dim, sizes.at(axis, type.rank)) for axis, dim in enumerate(type.shape))
            for _, type, _ in self._inputs
        )

    def first_sizes(self) -> Iterator[Sizes]:
        """Candidate sizes, the likeliest first. They grow, since an input has to span the model's receptive field."""
        ranks = [type.rank for _, type, _ in self._inputs if not type.is_static]
        extents = _EXTENTS if max(ranks, default=0) >= 4 else (_SEQUENCE_EXTENT, *_EXTENTS)
        has_batch = max(ranks, default=0) > 1
        candidates = [Sizes(batch, extent) for extent in extents for batch in ((1, extent) if has_batch else (extent,))]
        nearby = [size for _, type, uses in self._inputs if not type.is_static for size in uses.nearby_sizes]
        candidates[2:2] = [Sizes(1, extents[0], last=size) for size in nearby[:6]]
        candidates += [Sizes(batch, size) for size in nearby[:6] for batch in (1, size)]
        return self._distinct(candidates, ())

    def second_sizes(self, first: Sizes) -> Iterator[Sizes]:
        """Sizes that differ from the accepted `first`, the most different first."""
        n = first.extent
        batches = (2, 1) if first.batch == 1 else (first.batch + 3, 2 * first.batch)
        changes = ((n + 3, 2), (n + n // 2, n // 2), (2 * n, n), (n + 3, 0), (2 * n, 0), (n, 0))
        candidates = [Sizes(batch, *change, last=first.last) for batch in batches for change in changes]
        return self._distinct(candidates, (first,))

    def generate(self, sizes: Sizes, style: Style = Style.NORMAL, seed: int = 0) -> Sample:
        random = np.random.default_rng(seed)
        sample = {
            name: np.asarray(_values(name, type, uses, shape, style, seed, random)).astype(type.dtype.numpy)
            for (name, type, uses), shape in zip(self._inputs, self.shapes(sizes), strict=True)
        }
        return sample | _row_partitions(sample, random)

    def _distinct(self, candidates: list[Sizes], known: tuple[Sizes, ...]) -> Iterator[Sizes]:
        seen = {self.shapes(sizes) for sizes in known}
        smallest = self.shapes(Sizes(1, 1))
        for sizes in candidates:
            shapes = self.shapes(sizes)
            fits = all(
                math.prod(a) <= max(MOST_ELEMENTS, 2 * math.prod(b)) for a, b in zip(shapes, smallest, strict=True)
            )
            if fits and shapes not in seen:
                seen.add(shapes)
                yield sizes


def first_accepted(
    candidates: Iterable[Sizes], styles: Sequence[Style], attempt: Callable[[Sizes, Style], T | None]
) -> tuple[Sizes, Style, T] | None:
    """The first sizes and style that a model accepts, with what `attempt` gave. That is None for a rejection."""
    for sizes, style in itertools.product(candidates, styles):
        if (result := attempt(sizes, style)) is not None:
            return sizes, style, result
    return None


def generate_inputs(function: Function) -> Sample:
    """Plausible inputs, at the first size that the check would try."""
    generator = InputGenerator(function)
    return generator.generate(next(generator.first_sizes()))


def _row_partitions(sample: Sample, random: np.random.Generator) -> Sample:
    """Valid values for the inputs that are named as the row splits or row lengths of a ragged tensor."""
    kinds = {name: _PARTITION_NAME.search(name) for name, x in sample.items() if x.dtype.kind == "i" and x.ndim == 1}
    names = {name: kind for name, kind in kinds.items() if kind and sample[name].size}
    total = next((len(array) for name, array in sample.items() if array.ndim and name not in names), None)
    if total is None:
        return {}
    partitions = {}
    for name, kind in names.items():
        is_lengths = kind["lengths"] is not None
        splits = np.sort(random.integers(0, total + 1, sample[name].size + is_lengths))
        splits[-1], splits[0] = total, 0
        partitions[name] = (np.diff(splits) if is_lengths else splits).astype(sample[name].dtype)
    return partitions


def _ranked(own: Type, other: Type) -> Type:
    if own.dims is not None:
        return own
    return Type.of(own.dtype, (None, None) if other.sizes is None else other.sizes, own.quant)


def _values(
    name: str, type: Type, uses: InputUses, shape: tuple[int, ...], style: Style, seed: int, random: np.random.Generator
) -> Array:
    kind = type.dtype.kind
    if type.quant:
        return np.asarray(random.integers(*type.quant.limits, shape, endpoint=True))
    if kind == "string":
        texts = [b" ".join(random.choice(_WORDS, 1 + 20 * (seed % 2))) for _ in range(math.prod(shape))]
        return np.array(texts, object).reshape(shape)
    if shape and _MASK_NAME.search(name) and style in (Style.NORMAL, Style.WIDE, Style.MILD) and not uses.rows:
        lengths = random.integers(shape[-1] // 2 + 1, shape[-1] + 1, (*shape[:-1], 1)) if shape[-1] else 0
        return np.broadcast_to(np.arange(shape[-1]) < lengths, shape)
    if kind == "bool":
        return np.asarray(random.random(shape) < 0.7) if math.prod(shape) > 1 else np.full(shape, seed % 2 == 0)
    if type.dtype.is_integer or uses.rows:
        return _integers(type, uses, shape, style, seed, random)
    if not shape and _EXTENT_NAME.search(name):
        return np.asarray(random.uniform(16, 24))
    if kind == "complex":
        return np.asarray(_reals(shape, style, random) + 1j * _reals(shape, style, random))
    return _reals(shape, style, random)


def _reals(shape: tuple[int, ...], style: Style, random: np.random.Generator) -> Array:
    if not shape:  # A scalar is likely a rate, a scale or a threshold.
        return np.asarray(
            1.0 if style is Style.MILD else random.uniform(0.5, 0.9) * (32 if style is Style.PIXELS else 1)
        )
    match style:
        case Style.UNIT:
            return random.uniform(0.05, 0.95, shape)
        case Style.MILD:
            return random.uniform(1.05, 2, shape)
        case Style.PIXELS:
            return random.uniform(0, 255, shape)
    return random.standard_normal(shape, np.float32) * {Style.WIDE: 4, Style.FAINT: 0.05}.get(style, 1)


def _integers(
    type: Type, uses: InputUses, shape: tuple[int, ...], style: Style, seed: int, random: np.random.Generator
) -> Array:
    is_byte = type.dtype.bits == 8 and len(shape) > 1
    bound = uses.rows or (256 if is_byte else 10)
    if type.dtype.is_integer:
        bound = min(bound, type.dtype.limits[1] + 1)
    count = math.prod(shape)
    if style is Style.MILD:
        return np.full(shape, min(1, bound - 1))
    if count == 1 and not uses.rows:  # A count of steps, or the number of a branch.
        return np.full(shape, (3, 2, 1, 0, 5)[seed % 5])
    if style is Style.UNIT:
        return np.sort(random.integers(0, min(bound, 4), count)).reshape(shape)
    if style is Style.FAINT:
        return random.integers(0, min(bound, 2), shape)
    if uses.rows and count <= bound:  # A scatter has no defined result where indices repeat.
        return random.choice(bound, count, replace=False).reshape(shape)
    if uses.may_be_negative and type.dtype.kind == "int" and not uses.rows and style is not Style.PIXELS:
        largest = min(1000 if style is Style.WIDE else 20, type.dtype.limits[1])
        return np.asarray(random.integers(1, largest, shape) * random.choice((-1, 1), shape))  # Never 0: it may divide.
    return random.integers(0, bound, shape)
