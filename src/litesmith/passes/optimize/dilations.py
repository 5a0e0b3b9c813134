"""Makes a dilated convolution along one axis a plain one, for NPUs that would fill its filter with zeros.

With a dilation of d, a sequence is folded into rows of d steps. The taps then lie in neighbouring rows of one column.
Folding moves no data, and the results are the same in integers too.
"""

from __future__ import annotations

from litesmith.dialects import tfl
from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import Dense, Module, Outcome, Patterns, Skip, Value, define_pass, rewrite
from litesmith.passes.canonicalize.simplify import CANONICAL
from litesmith.targets import Target, find_target


@define_pass("tfl-fold-dilations")
def fold_dilations(module: Module, *, target: Target | str = "ethos-u55") -> None:
    """Folds the sequence of each 1-D convolution whose dilation is beyond the NPU's own."""
    target = find_target(target)
    if (native := (target.npu or target).native_dilation) is not None:
        reshapes = Patterns(patterns=CANONICAL.for_root(tfl.Reshape))
        rewrite(module, dilation_folds(native) + reshapes, folding=False)


def dilation_folds(native: int) -> Patterns:
    patterns = Patterns(TflBuilder)

    @patterns.on(tfl.Conv2D, tfl.DepthwiseConv2D)
    def fold_dilation(op: tfl.Convolution, b: TflBuilder) -> Outcome:
        window, (batch, height, width, depth) = op.window, op.x.type.static_shape
        axis = int(height == 1)
        dilation, length = window.dilations[axis], op.result.type.static_shape[1 + axis]
        if dilation <= native or window.size[axis] == 1:
            return None
        if 1 not in (height, width) or window.size[1 - axis] != 1 or set(window.strides) != {1}:
            return Skip("it has two axes, or a stride")
        if op.filter.constant is None or op.filter.producer is None:
            return Skip("its weights are computed at run time")
        x, before, after = _unpadded(op, axis)
        size = x.type.static_shape[1 + axis]
        if size % dilation or before % dilation or after % dilation:
            after += -(before + size + after) % dilation
            x = b.pad(b.reshape(x, [batch, 1, size, depth]), [(0, 0), (0, 0), (before, after), (0, 0)])
            before = after = 0
        rows = b.reshape(x, [batch, -1, dilation, depth])
        # The NPU pads as it reads, but only if the PAD comes last.
        rows = b.pad(rows, [(0, 0), (before // dilation, after // dilation), (0, 0), (0, 0)])
        data, (outputs, *_, inputs) = op.filter.constant, op.filter.type.static_shape
        upright = Dense.deferred(data.dtype, (outputs, max(op.filter.type.static_shape[1:3]), 1, inputs), data.array)
        types = [op.filter.type.with_shape(upright.shape)]
        filter = b.create(type(op.filter.producer), (), {"value": upright}, types=types).result
        folded = b.copy_of(op, x=rows, filter=filter, padding="VALID", dilation_h_factor=1, dilation_w_factor=1)
        steps = b.reshape(folded, [batch, 1, -1, op.result.shape[3]])
        if steps.shape[2] != length:
            steps = b.slice(steps, [0] * 4, [batch, 1, length, op.result.shape[3]])
        return b.reshape(steps, op.result.shape)

    return patterns


def _unpadded(op: tfl.Convolution, axis: int) -> tuple[Value, int, int]:
    """The convolution's input before a PAD along the axis, and all the zeros that it reads before and after that."""
    before, after = op.window.static_pads(op.x.shape[1:3])[axis]
    pad = op.x.made_by(tfl.Pad)
    if pad is None or pad.x.type.quant != op.x.type.quant:
        return op.x, before, after
    pairs = pad.paddings.array
    own = pairs[1 + axis].tolist()
    return (pad.x, before + own[0], after + own[1]) if pairs.sum() == sum(own) else (op.x, before, after)
