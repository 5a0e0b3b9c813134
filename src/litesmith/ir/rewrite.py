"""Patterns, and the worklist driver that applies them, with folding and shape inference, until nothing changes."""

from __future__ import annotations

import functools
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from litesmith.errors import ConversionError, InternalError
from litesmith.ir import dims
from litesmith.ir.builder import Builder
from litesmith.ir.builtin import ConstantOp, NoValue, trusts_declared_shapes
from litesmith.ir.core import Op, Value
from litesmith.ir.dims import Unknown
from litesmith.ir.folding import fold
from litesmith.ir.inference import infer
from litesmith.ir.location import Location


class Skip(NamedTuple):
    """A rule's near miss: the pattern matched, but a precondition failed. Users see `reason` if the op blocks."""

    reason: str


Outcome: TypeAlias = Value | Sequence[Value] | Skip | None
"""What replaces the root's results; or None, if the pattern does not match. `[]` erases an op with no used result."""

RuleT = TypeVar("RuleT", bound=Callable[[Any, Any], Outcome])


class Pattern(NamedTuple):
    roots: tuple[type[Op], ...]
    rule: Callable[[Any, Any], Outcome]
    builder: type[Builder] | None

    @property
    def name(self) -> str:
        return self.rule.__name__


class Patterns:
    """An ordered set of rewrite rules. Sets compose with `+`.

    A rule takes the root op and a builder positioned before it. It builds and returns the replacement, and modifies no
    existing op. The driver erases the ops of a rule that gives up, so it may give up at any point.
    """

    def __init__(self, builder: type[Builder] | None = None, patterns: Iterable[Pattern] = ()) -> None:
        """Rules get a builder of class `builder`, or else of their root op's dialect."""
        self._builder = builder
        self.patterns = list(patterns)
        self._by_root: dict[type[Op], list[Pattern]] = {}

    def on(self, *roots: type[Op]) -> Callable[[RuleT], RuleT]:
        """Adds the decorated rule for these ops and their subclasses."""

        def add(rule: RuleT) -> RuleT:
            self.patterns.append(Pattern(roots, rule, self._builder))
            self._by_root.clear()
            return rule

        return add

    def for_root(self, kind: type[Op]) -> list[Pattern]:
        found = self._by_root.get(kind)
        if found is None:
            found = self._by_root[kind] = [pattern for pattern in self.patterns if issubclass(kind, pattern.roots)]
        return found

    def without(self, *rules: Callable[[Any, Any], Outcome]) -> Patterns:
        return Patterns(self._builder, (pattern for pattern in self.patterns if pattern.rule not in rules))

    def only(self, *rules: Callable[[Any, Any], Outcome]) -> Patterns:
        return Patterns(self._builder, (pattern for pattern in self.patterns if pattern.rule in rules))

    def for_ops(self, *names: str) -> Patterns:
        return Patterns(self._builder, (p for p in self.patterns if any(root.name in names for root in p.roots)))

    def unless(self, objection: Callable[[Op, list[Op]], Skip | None]) -> Patterns:
        """The same rules, each of which skips its root if `objection(root, the ops that it built)` gives a reason."""

        def checked(pattern: Pattern) -> Pattern:
            @functools.wraps(pattern.rule)
            def rule(op: Op, b: Builder) -> Outcome:
                outcome = pattern.rule(op, b)
                return outcome if outcome is None or isinstance(outcome, Skip) else objection(op, b.made) or outcome

            return pattern._replace(rule=rule)

        return Patterns(self._builder, map(checked, self.patterns))

    def __add__(self, other: Patterns) -> Patterns:
        return Patterns(self._builder, [*self.patterns, *other.patterns])


class Rewrites(NamedTuple):
    """The log of one run of the driver: how often each rule fired, and why rules skipped ops."""

    fired: Counter[str]
    skipped: dict[Op, str]


def rewrite(root: Op, patterns: Patterns, *, folding: bool = True) -> Rewrites:
    """Applies `patterns` to everything inside `root` until none matches, and erases dead ops."""
    return _Driver(patterns, folding).run(root)


def erase_dead_ops(ops: Sequence[Op]) -> None:
    """Erases those of `ops`, and of the ops inside them, that nothing needs."""
    for op in reversed(ops):
        if op.is_dead:
            op.erase()
        else:
            for region in op.regions:
                erase_dead_ops(region.ops())


class _Driver:
    _MOST_FIRINGS_PER_OP = 1000

    def __init__(self, patterns: Patterns, folding: bool) -> None:
        self.patterns = patterns
        self.folding = folding
        self.log = Rewrites(Counter(), {})
        self.queue: deque[Op] = deque()
        self.queued: set[Op] = set()
        self.memo: dict[Any, Any] = {}
        self.stale: set[Op] = set()  # Ops whose operands were refined since they were last inferred.

    def run(self, root: Op) -> Rewrites:
        # Most ops are constants, and for one in use there is nothing to do.
        skips_constants = not any(
            issubclass(kind, ConstantOp) for each in self.patterns.patterns for kind in each.roots
        )
        self.queue.extend(
            op for op in root.walk() if not (skips_constants and isinstance(op, ConstantOp) and op.results[0].users)
        )
        self.queued.update(self.queue)
        budget = self._MOST_FIRINGS_PER_OP * (len(self.queue) + 100)
        while self.queue:
            op = self.queue.popleft()
            self.queued.discard(op)
            if op.block is not None and self.visit(op) and (budget := budget - 1) < 0:
                busiest = ", ".join(name for name, _ in self.log.fired.most_common(3))
                raise InternalError(f"rewrites undo each other without end: {busiest}", at=op.location)
        return self.log

    def visit(self, op: Op) -> bool:
        if op.is_dead:
            self.erase(op)
            return False
        if op in self.stale:
            self.stale.discard(op)
            if infer(op):
                for result in op.results:
                    self.revisit_users(result, stale=True)
                for inner in op.walk():
                    self.enqueue(inner)
        assert op.block is not None
        own = Builder.of_dialect.get(op.dialect, Builder)
        if self.folding and (folded := fold(op)) is not None:
            builder = own.before(op)
            self.replace(op, [builder.constant(dense) for dense in folded], builder.made, "fold")
            return True
        for pattern in self.patterns.for_root(type(op)):
            builder = (pattern.builder or own)(op.block, op, op.location)
            builder.memo = self.memo
            try:
                outcome = pattern.rule(op, builder)
            except Unknown as missing:
                outcome = Skip(str(missing))
            except (LookupError, ConversionError):
                if not trusts_declared_shapes(op):
                    raise
                outcome = Skip("its shapes do not fit together")
            if isinstance(outcome, Skip):
                self.log.skipped[op] = outcome.reason
            elif outcome is not None:
                self.replace(op, [outcome] if isinstance(outcome, Value) else outcome, builder.made, pattern.name)
                return True
            for unused in reversed(builder.made):
                unused.erase()
        return False

    def replace(self, op: Op, values: Sequence[Value], made: list[Op], rule: str) -> None:
        self.log.fired[rule] += 1
        fresh = set(made)
        for old, new in zip(op.results, values, strict=False):
            if not old.users:
                continue
            misfits = new.type.shape_conflicts(old.type.dims)
            if (misfits and not trusts_declared_shapes(op)) or new.dtype.name != old.dtype.name:
                raise InternalError(f"{rule} replaced a {old.type} with a {new.type}", at=op.location)
            if new.producer in fresh:
                new.name = old.name or new.name
                if new.constant is None:
                    new.type = new.type.with_shape(None) if misfits else new.type
                    _inherit_facts(new, old)
            self.revisit_users(old, stale=old.type != new.type or _adds_content(new, old))
            old.replace_with(new)
        if any(result.users for result in op.results):
            raise InternalError(f"{rule} left a used result of {op.name} without a replacement", at=op.location)
        absorbed = self.erase(op)
        for new_op in reversed(made):
            if new_op.block is not None and new_op.is_dead:
                self.erase(new_op)
        for new_op in reversed(made):
            # New ops go first, so that their users are visited with fully simplified operands.
            for inner in reversed([new_op, *new_op.walk()]) if new_op.regions else (new_op,):
                if inner.block is not None and inner not in self.queued:
                    self.queued.add(inner)
                    self.queue.appendleft(inner)
        if absorbed and values and (producer := values[0].producer) in fresh and producer is not None:
            producer.location = producer.location.fused_with(*absorbed)

    def erase(self, op: Op) -> list[Location]:
        """Erases `op` and the producers that become dead. Returns the locations of those producers."""
        absorbed = []
        pending = [op]
        while pending:
            dead = pending.pop()
            if dead.block is None:
                continue
            if dead is not op and not isinstance(dead, (ConstantOp, NoValue)):
                absorbed.append(dead.location)
            operands = dead.operands + dead.captured() if dead.regions else dead.operands
            dead.erase()
            for value in operands:
                producer = value.producer
                if producer is not None and producer.is_dead:
                    pending.append(producer)
                elif len(value.users) == 1 and value.constant is None:
                    self.revisit_users(value, stale=False)  # Rules that ask for a single use may match now.
        return absorbed

    def revisit_users(self, value: Value, *, stale: bool) -> None:
        for user in value.users:
            affected = user.parent if user.is_terminator else user
            if affected is None or affected.block is None:
                continue
            if stale:
                self.stale.add(affected)
            self.enqueue(affected)
            if len(affected.results) == 1 and len(affected.result.users) == 1:
                self.enqueue(next(iter(affected.result.users)))  # Many rules look two ops up.

    def enqueue(self, op: Op) -> None:
        if op not in self.queued:
            self.queued.add(op)
            self.queue.append(op)


def _inherit_facts(new: Value, old: Value) -> None:
    """Merges the shape and the elements that were inferred for `old` into its replacement."""
    if old.type.dims is not None and new.type.dims != old.type.dims:
        merged = old.shape if new.type.dims is None else map(dims.merge, old.shape, new.shape)
        new.type = new.type.with_shape(merged)
    if new.content is None:
        new.content = old.content


def _adds_content(new: Value, old: Value) -> bool:
    return not old.is_known and (new.constant is not None or new.content is not old.content)
