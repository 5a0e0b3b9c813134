"""Keeps a long loop from copying all of its output on every iteration.

LiteRT's WHILE copies each variable after an iteration, so collecting T rows costs T * T. Here an inner loop fills
one chunk of rows, and only an outer one, which iterates once for each chunk, carries the whole output.
"""

from __future__ import annotations

from litesmith.dialects import tfl
from litesmith.dialects.common.scattering import DynamicUpdateSlice
from litesmith.dialects.tfl import TflBuilder
from litesmith.dialects.tfl.control import While, Yield
from litesmith.ir import Block, Module, Value, define_pass, dims
from litesmith.ir.cloning import clone_block
from litesmith.passes.canonicalize.control.induction import range_of
from litesmith.passes.canonicalize.control.regions import inner_first, move_before
from litesmith.passes.optimize.rnn.lstm import match_loop
from litesmith.passes.optimize.rnn.outputs import Output, outputs_of
from litesmith.targets.tuning import XNNPACK

CHUNK = 32

_ASSUMED_LENGTH = 1024


@define_pass("tfl-chunk-loop-outputs")
def chunk_loop_outputs(
    module: Module, *, least_elements: float = XNNPACK.chunked_output, keep_lstms: bool = False
) -> None:
    """Splits each loop that collects a large output into two, of which the inner one carries only a chunk of it.

    With `keep_lstms`, it leaves the loops that the quantizer can fuse.
    """
    for loop in inner_first(module, While):
        if keep_lstms and match_loop(loop):
            continue
        outputs = outputs_of(loop)
        outputs = [
            output for output in outputs if output.position is outputs[0].position and _is_in_bounds(loop, output)
        ]
        if outputs and outputs[0].position in loop.body.arguments and _pays(loop, outputs, least_elements):
            _split(loop, outputs)


def _is_in_bounds(loop: While, output: Output) -> bool:
    """Whether every write is in bounds. A write past the end lands on the last row, which chunking would change."""
    span = range_of(loop, output.position)
    length = loop.operands[output.variable].shape[0]
    return span is not None and dims.is_nonnegative(span[0]) and dims.is_nonnegative(length - 1 - span[1])


def _pays(loop: While, outputs: list[Output], least_elements: float) -> bool:
    shapes = [loop.operands[output.variable].shape for output in outputs]
    length = min(shape[0] if isinstance(shape[0], int) else _ASSUMED_LENGTH for shape in shapes)
    row = sum(dims.static(dims.product(size for size in shape[1:] if isinstance(size, int))) for shape in shapes)
    is_pure = not any(op.effect for op in loop.condition)
    return is_pure and length >= 4 * CHUNK and length * row >= least_elements


def _split(loop: While, outputs: list[Output]) -> None:
    b = TflBuilder.before(loop)
    counter = loop.body.arguments.index(outputs[0].position)
    places = [output.variable for output in outputs]
    first = list(loop.operands)
    starts = [_chunked_zeros(b, start) if index in places else start for index, start in enumerate(first)]
    types = [
        new.type if new is not old else inner.type
        for new, old, inner in zip(starts, first, loop.body.arguments, strict=True)
    ]

    condition, body = clone_block(loop.condition), Block(types)
    for index in places:
        condition.arguments[index].type = types[index]
    inside = b.at(body)
    chunk = inside.floor_div(body.arguments[counter], CHUNK)
    offset = inside.mul(chunk, CHUNK)
    windows = [inside.gather(value, chunk) if index in places else value for index, value in enumerate(body.arguments)]
    end = inside.create(Yield, body.arguments)
    outer = b.create(While, starts, regions=[condition, body])

    after = TflBuilder.after(outer)
    for index, (old, new) in enumerate(zip(loop.results, outer.results, strict=True)):
        if old.users:
            new = _unchunked(after, new, first[index]) if index in places else new
            new.name, new.type, old.name = old.name, old.type, ""
            old.replace_with(new)
    move_before(loop, end)
    loop.set_operands(windows)
    _confine(loop, outputs, counter, chunk, offset)
    inside = TflBuilder.before(end)
    for index, result in enumerate(loop.results):
        if index in places:
            rows, start = inside.expand_dims(result, 0), inside.sizes([chunk, *[0] * result.rank])
            result = inside.common(DynamicUpdateSlice, body.arguments[index], rows, start)
        end.set_operand(index, result)


def _confine(loop: While, outputs: list[Output], counter: int, chunk: Value, offset: Value) -> None:
    """Makes the loop stop at the end of the chunk, and write into that."""
    test = loop.condition.terminator
    b = TflBuilder.before(test)
    test.set_operand(
        0, b.logical_and(test.operands[0], b.equal(b.floor_div(loop.condition.arguments[counter], CHUNK), chunk))
    )
    b = TflBuilder(loop.body, loop.body.first, loop.location)
    position = b.sub(loop.body.arguments[counter], offset)
    for index, write, _ in outputs:
        for value in (loop.condition.arguments[index], loop.body.arguments[index], write.result, loop.results[index]):
            value.type = loop.operands[index].type
        write.set_operand(2, b.sizes([position, *[0] * (write.result.rank - 1)]))


def _chunked_zeros(b: TflBuilder, start: Value) -> Value:
    count = b.floor_div(b.add(b.dim(start, 0), CHUNK - 1), CHUNK)
    # Not folded, so that the zeros are not in the file.
    sizes = b.sizes([count, CHUNK, *start.shape[1:]], start)
    return b.create(tfl.Fill, [sizes, b.constant(0, start.dtype)]).result


def _unchunked(b: TflBuilder, chunks: Value, like: Value) -> Value:
    count, _, *row = chunks.shape
    rows = b.reshape(chunks, [count * CHUNK, *row], like)
    return rows if rows.shape == like.shape else b.slice(rows, [0] * like.rank, like.shape, like)
