"""Values, ops and blocks: SSA with use lists, and edits in constant time."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeVar

from litesmith.errors import ConversionError
from litesmith.ir import registry
from litesmith.ir.declarations import Attr, Operand, Operands, OptionalOperand
from litesmith.ir.dims import Dim, Shape, Sym, Unknown
from litesmith.ir.location import NOWHERE, Location
from litesmith.ir.work import Work

if TYPE_CHECKING:
    from litesmith.ir.dense import Dense
    from litesmith.ir.dtypes import Array, DType
    from litesmith.ir.types import Type

OpT = TypeVar("OpT", bound="Op")

CONTENT_LIMIT = 64
"""The largest tensor whose elements inference tracks: enough for shapes, paddings and permutations."""

_MOST_SCANNED_OPERANDS = 32  # A wider op keeps an index, or replacing each of its operands would be quadratic.


class Value:
    """An op's result or a block's argument.

    `shape`, `rank`, `array`, `ints`, `scalar_int` and `elements` raise `Unknown` where the fact is not known.
    """

    __slots__ = ("constant", "content", "name", "producer", "type", "users")

    def __init__(self, type: Type, producer: Op | None = None, name: str = "") -> None:
        self.type = type
        self.producer = producer
        self.name = name  # The source tensor that this value equals, if any.
        self.users: dict[Op, int] = {}  # The number of uses by each op.
        self.constant: Dense | None = None  # Set if the producer is a constant op.
        self.content: Array | None = None  # Inferred elements of a small tensor; an object array if any is a `Sym`.

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        return self.type.dims or self.type.shape

    @property
    def rank(self) -> int:
        return len(self.type.dims or self.type.shape)

    @property
    def array(self) -> Array:
        if self.constant is not None:
            return self.constant.array()
        if self.content is None or self.content.dtype.hasobject:
            raise Unknown("an operand that has to be a constant is computed at run time")
        return self.content

    @property
    def ints(self) -> tuple[int, ...]:
        return tuple(self.array.ravel().tolist())

    @property
    def elements(self) -> tuple[Dim, ...]:
        """The elements of an integer tensor, symbolic ones included."""
        return self.ints if self.content is None else tuple(self.content.ravel().tolist())

    @property
    def scalar_int(self) -> int:
        """The one element of a known integer tensor."""
        elements = self.elements
        if len(elements) != 1 or isinstance(elements[0], Sym):
            raise Unknown("an operand that has to be one constant number is not")
        return elements[0]

    @property
    def is_known(self) -> bool:
        """Whether the elements are known at compile time, so that `array` succeeds."""
        if self.constant is not None:
            return not self.constant.is_elided
        return self.content is not None and not self.content.dtype.hasobject

    @property
    def uniform(self) -> Any:
        """The scalar that all elements of an unquantized constant equal, or None."""
        return None if self.constant is None or self.type.quant else self.constant.uniform()

    @property
    def has_one_use(self) -> bool:
        return len(self.users) == 1 and sum(self.users.values()) == 1

    @property
    def only_user(self) -> Op | None:
        return next(iter(self.users)) if len(self.users) == 1 else None

    def made_by(self, kind: type[OpT]) -> OpT | None:
        return self.producer if isinstance(self.producer, kind) else None

    def made_only_for_this_by(self, kind: type[OpT]) -> OpT | None:
        """Returns the producer if it is a `kind` and this value has one user, so that fusing it removes it."""
        return self.producer if isinstance(self.producer, kind) and len(self.users) == 1 else None

    def replace_with(self, other: Value, *, except_in: Op | None = None) -> None:
        """Replaces all uses of this value with `other`."""
        if other is self:
            return
        for user in list(self.users):
            if user is not except_in:
                user._swap_operand(self, other)
                other.users[user] = other.users.get(user, 0) + self.users.pop(user)

    def __repr__(self) -> str:
        return f"<{self.name or (self.producer.name if self.producer else 'argument')}: {self.type}>"


class Effect(enum.IntEnum):
    """An op's side effect."""

    NONE = 0
    READS = 1  # Reads state or random numbers: removed if unused, but never folded, merged or moved.
    WRITES = 2


class Machine(Protocol):
    """The interpreter's interface for ops that have regions, call functions or keep state."""

    state: dict[Any, Any]

    def run(self, block: Block, arguments: Sequence[Any]) -> list[Any]:
        """Runs a region, which may read enclosing values, and returns its terminator's operands."""

    def call(self, function: str, arguments: Sequence[Any]) -> list[Any]: ...

    def count_step(self) -> None:
        """Counts one loop iteration, and raises once the limit is exceeded."""


class Op:
    """An operation. A subclass defines one op once, for the verifier, shape inference, folding and the interpreter:

        class Relu(Op, name="tf.Relu"):
            x = Operand(0)
            def infer_shape(self): return self.x.shape
            def evaluate(self, x): return np.maximum(x, 0)

    Change `operands` through `set_operand` and `set_operands` only, which keep the use lists.
    """

    __slots__ = ("_places", "attrs", "block", "location", "next", "operands", "previous", "regions", "results")

    name: ClassVar[str] = ""
    dialect: ClassVar[str] = ""
    declared_attrs: ClassVar[dict[str, Attr[Any]]] = {}
    declared_operands: ClassVar[dict[str, Operand | OptionalOperand | Operands]] = {}

    own_effect: ClassVar[Effect] = Effect.NONE
    is_terminator: ClassVar[bool] = False
    is_foldable: ClassVar[bool] = True
    is_elementwise: ClassVar[bool] = False  # Each result element depends on the same element of each operand.
    moves_data: ClassVar[bool] = False  # The results hold elements of `data_operands`, unchanged.
    takes_symbols: ClassVar[bool] = False  # `evaluate` also works on object arrays of symbolic dimensions.
    takes_quantized: ClassVar[bool] = False  # `evaluate` takes the stored integers, not dequantized values.
    data_slice: ClassVar[slice] = slice(1)  # Which operands are the `data_operands`.
    result_dtype: ClassVar[DType | tuple[DType, ...] | None] = None  # Set if it is fixed; a tuple for several results.
    result_names: ClassVar[tuple[str, ...]] = ()  # As a FunctionDef spells them, where there are several.

    def __init_subclass__(cls, name: str = "") -> None:
        attrs: dict[str, Attr[Any]] = {}
        operands: dict[str, Operand | OptionalOperand | Operands] = {}
        for base in reversed(cls.__bases__):
            attrs.update(getattr(base, "declared_attrs", ()))
            operands.update(getattr(base, "declared_operands", ()))
        for key, member in vars(cls).items():
            if isinstance(member, Attr):
                attrs[key] = member
            elif isinstance(member, (Operand, OptionalOperand, Operands)):
                operands[key] = member
            elif key in attrs or key in operands:
                attrs.pop(key, None)
                operands.pop(key, None)
        cls.declared_attrs, cls.declared_operands = attrs, operands
        if name:
            cls.name, cls.dialect = name, name.partition(".")[0]
            registry.register(cls)

    def __init__(
        self,
        operands: Iterable[Value] = (),
        attrs: dict[str, Any] | None = None,
        types: Iterable[Type] = (),
        regions: Iterable[Block] = (),
        location: Location = NOWHERE,
    ) -> None:
        self.operands = list(operands)
        self.attrs = {} if attrs is None else attrs
        self.results = [Value(type, self) for type in types]
        self.regions = list(regions)
        self.location = location
        self.block: Block | None = None
        self.previous: Op | None = None
        self.next: Op | None = None
        self._places: dict[Value, list[int]] | None = None
        for operand in self.operands:
            operand.users[self] = operand.users.get(self, 0) + 1
        for region in self.regions:
            region.parent = self

    # What a definition provides.

    def verify(self) -> None:
        """Raises `self.invalid(...)` if the op is malformed. Raising `Unknown` skips the remaining checks."""

    def infer_dtype(self) -> DType | list[DType]:
        """The result's element type, or a list with one for each result."""
        fixed = self.result_dtype
        return list(fixed) if isinstance(fixed, tuple) else fixed or self.data_operands[0].dtype

    def infer_shape(self) -> Shape | list[Shape | None] | None:
        """Returns the result's shape, or a list with one for each result. Raising `Unknown` leaves it unranked."""
        return None

    def infer_regions(self) -> bool:
        """Infers the regions' arguments and ops. Returns whether any changed."""
        return False

    def infer_content(self) -> Array | None:
        """Returns the elements of a small result that follow from the operands' types alone, as a shape's do."""
        return None

    def evaluate(self, *operands: Any, **keywords: Any) -> Any:
        """The result for NumPy operands (None for an absent one), or a list of results.

        It reads attributes and result types, never `self.operands`: folding may call it after the op is gone.
        """
        raise NotImplementedError(f"{self.name} has no NumPy meaning")

    def evaluate_splat(self, *operands: Dense) -> Any:
        """Returns the value of a splat result if it can be computed without expanding the operands, or None."""
        return None

    def execute(self, machine: Machine, operands: Sequence[Any]) -> Any:
        """As `evaluate`, for ops that need regions, functions or state."""
        return self.evaluate(*operands)

    @property
    def data_operands(self) -> list[Value]:
        """The operands that carry data, as opposed to shapes, axes and indices."""
        return self.operands[self.data_slice]

    @property
    def work(self) -> Work:
        """The amount of computation, from which a target estimates the cost. Raises `Unknown` without shapes."""
        if self.regions or not self.results or not self.operands:
            return Work("copy")
        return Work("function" if self.is_elementwise else "copy", self.result)

    # Queries.

    @property
    def result(self) -> Value:
        return self.results[0]

    @property
    def source_name(self) -> str:
        """The name without its dialect, as messages show it: `Conv2D`."""
        return self.name.partition(".")[2]

    @property
    def effect(self) -> Effect:
        if not self.regions:
            return self.own_effect
        return max([self.own_effect, *(op.effect for region in self.regions for op in region.ops())])

    @property
    def is_dead(self) -> bool:
        for result in self.results:
            if result.users:
                return False
        return not self.is_terminator and self.effect is not Effect.WRITES

    def captured(self) -> list[Value]:
        """Returns the enclosing values that this op's regions use."""
        return [value for region in self.regions for value in region.captured()]

    @property
    def parent(self) -> Op | None:
        return self.block.parent if self.block else None

    def enclosing(self, kind: type[OpT]) -> OpT | None:
        op = self.parent
        while op is not None and not isinstance(op, kind):
            op = op.parent
        return op

    def walk(self) -> Iterator[Op]:
        """Yields the ops nested in this op's regions, in pre-order."""
        return itertools.chain.from_iterable(map(Block.walk, self.regions))

    def invalid(self, message: str) -> ConversionError:
        return ConversionError(f"'{self.name}' op {message}", at=self.location)

    # Edits.

    def set_operand(self, index: int, value: Value) -> None:
        self._release(self.operands[index])
        self._places = None
        self.operands[index] = value
        value.users[self] = value.users.get(self, 0) + 1

    def set_operands(self, values: Iterable[Value]) -> None:
        old, self.operands, self._places = self.operands, list(values), None
        for operand in self.operands:
            operand.users[self] = operand.users.get(self, 0) + 1
        for operand in old:
            self._release(operand)

    def detach(self) -> None:
        """Takes the op out of its block, to be inserted elsewhere."""
        block = self.block
        if block is None:
            return
        if self.previous is None:
            block.first = self.next
        else:
            self.previous.next = self.next
        if self.next is None:
            block.last = self.previous
        else:
            self.next.previous = self.previous
        self.block = self.previous = self.next = None

    def erase(self) -> None:
        for op in (self, *self.walk()) if self.regions else (self,):
            op.detach()
            for operand in op.operands:
                operand.users.pop(op, None)
            op.operands = []

    def _swap_operand(self, old: Value, new: Value) -> None:
        if len(self.operands) <= _MOST_SCANNED_OPERANDS:
            self.operands[:] = [new if operand is old else operand for operand in self.operands]
            return
        if self._places is None:
            self._places = {}
            for index, operand in enumerate(self.operands):
                self._places.setdefault(operand, []).append(index)
        places = self._places.pop(old)
        self._places.setdefault(new, []).extend(places)
        for index in places:
            self.operands[index] = new

    def _release(self, operand: Value) -> None:
        if operand.users[self] == 1:
            del operand.users[self]
        else:
            operand.users[self] -= 1

    def __repr__(self) -> str:
        operands = ", ".join(str(operand.type) for operand in self.operands)
        return f"{self.name}({operands}) -> {', '.join(str(result.type) for result in self.results)}"


class Block:
    """A region: arguments and a list of ops that ends in a terminator. Its ops may use values from around it."""

    __slots__ = ("arguments", "first", "last", "parent")

    def __init__(self, argument_types: Iterable[Type] = ()) -> None:
        self.arguments = [Value(type) for type in argument_types]
        self.first: Op | None = None
        self.last: Op | None = None
        self.parent: Op | None = None

    @property
    def terminator(self) -> Op:
        assert self.last is not None, "the block is empty"
        return self.last

    @property
    def results(self) -> list[Value]:
        return self.terminator.operands

    def add_argument(self, type: Type, name: str = "") -> Value:
        self.arguments.append(Value(type, name=name))
        return self.arguments[-1]

    def insert(self, op: Op, before: Op | None = None) -> None:
        """Puts `op` before an op of this block, or at the end."""
        previous = self.last if before is None else before.previous
        op.block, op.previous, op.next = self, previous, before
        if previous is None:
            self.first = op
        else:
            previous.next = op
        if before is None:
            self.last = op
        else:
            before.previous = op

    def ops(self) -> list[Op]:
        ops = []
        op = self.first
        while op is not None:
            ops.append(op)
            op = op.next
        return ops

    def __iter__(self) -> Iterator[Op]:
        """Iterates over a snapshot of the ops, skipping removed ones, so that a loop may edit the block."""
        return (op for op in self.ops() if op.block is self)

    def walk(self) -> Iterator[Op]:
        for op in self.ops():
            if op.block is self:
                yield op
                if op.regions:
                    yield from op.walk()

    def captured(self) -> list[Value]:
        """Returns the enclosing values that this block uses, in order of first use."""
        inside = set(self.arguments)
        used: dict[Value, None] = {}
        for op in self.walk():
            used.update(dict.fromkeys(op.operands))
            inside.update(op.results, *(region.arguments for region in op.regions))
        return [value for value in used if value not in inside]


def replace_uses(old: Value, new: Value, users: Iterable[Op]) -> None:
    for user in users:
        user.set_operands([new if value is old else value for value in user.operands])
