"""An exported program's graph, decoded from its JSON.

The schema is PyTorch's `torch/_export/serde/schema.py`. A union is an object with one key, which names its case.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias, TypeVar

from litesmith.errors import ConversionError
from litesmith.formats import limits

T = TypeVar("T")

SCHEMA_VERSION = 8
"""The major version that we read. Minor versions only add to it."""

MALFORMED = (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError)
"""What decoding raises for JSON that does not follow the schema."""

_SCALAR_TYPES = {
    1: "uint8", 2: "int8", 3: "int16", 4: "int32", 5: "int64", 6: "float16", 7: "float32", 8: "float64",
    9: "complex32", 10: "complex64", 11: "complex128", 12: "bool", 13: "bfloat16", 28: "uint16", 29: "float8_e4m3fn",
    30: "float8_e5m2", 31: "float8_e4m3fnuz", 32: "float8_e5m2fnuz", 33: "float8_e8m0fnu", 34: "uint32", 35: "uint64",
}  # fmt: skip
_STRIDED = 7


class Reference(NamedTuple):
    """An argument that is a tensor or a run-time number of the graph."""

    name: str


class ScalarType(NamedTuple):
    """An element type, by its name in `torch`."""

    name: str


class Opaque(NamedTuple):
    """An argument whose content is not decoded, such as a device. `kind` is its case in the schema."""

    kind: str


class Symbolic(NamedTuple):
    """A size that varies: a SymPy expression as `srepr` writes it, and its value for the example inputs."""

    expression: str
    example: int | None


Size: TypeAlias = int | Symbolic


class TensorMeta(NamedTuple):
    dtype: ScalarType
    sizes: tuple[Size, ...]
    strides: tuple[Size, ...]
    offset: Size
    is_dense: bool


class Node(NamedTuple):
    """A call. `arguments` has the names of the operator's schema, and leaves out defaults."""

    target: str
    name: str
    arguments: list[tuple[str, Any]]
    outputs: list[Any]
    stack_trace: str
    module_stack: str


class Graph(NamedTuple):
    inputs: list[Any]
    outputs: list[Any]
    nodes: list[Node]
    tensors: dict[str, TensorMeta]
    integers: dict[str, Size]
    floats: frozenset[str]


class Role(NamedTuple):
    """What an input or an output of the graph is: `kind` is `parameter`, `buffer_mutation`, `user_input` and so on."""

    kind: str
    target: str
    """The name of the parameter, buffer or constant that it is, or of what it overwrites."""


Path: TypeAlias = tuple[str | int, ...]


class Program(NamedTuple):
    graph: Graph
    input_roles: list[Role]
    output_roles: list[Role]
    input_paths: list[Path]
    """For each of the user's inputs: the parameter of `forward`, and then the keys and indices inside it."""

    output_paths: list[Path]
    ranges: dict[str, tuple[int | None, int | None]]
    """The least and the greatest value of each symbol."""

    guards: list[str]
    """Further conditions on the inputs' sizes, in Python."""


def decode_program(data: Any) -> Program:
    """Raises one of `MALFORMED` if `data` does not follow the schema."""
    if (major := _a(int, data["schema_version"]["major"])) != SCHEMA_VERSION:
        raise ConversionError(
            f"the program has version {major} of the export schema, and litesmith reads version {SCHEMA_VERSION}",
            hint="export it with another release of PyTorch, or upgrade litesmith",
        )
    module = data["graph_module"]
    graph = _graph(module["graph"], 0)
    inputs, outputs = (list(map(_role, module["signature"][side])) for side in ("input_specs", "output_specs"))
    call = module["module_call_graph"][0]["signature"]
    fields = {kind: each["field_names"] for kind, each in module.get("treespec_namedtuple_fields", {}).items()}
    positional, keywords = json.loads(call["in_spec"])[1]["children_spec"]
    names = call.get("forward_arg_names") or [f"input_{index}" for index in range(len(positional["children_spec"]))]
    input_paths = [(_a(str, names[int(path[0])]), *path[1:]) for path in _leaves(positional, fields)]
    input_paths += _leaves(keywords, fields)
    output_paths = list(_leaves(json.loads(call["out_spec"])[1], fields))
    if (len(inputs), len(outputs), len(input_paths), len(output_paths)) != (
        len(graph.inputs),
        len(graph.outputs),
        sum(role.kind in ("user_input", "constant_input") for role in inputs),
        sum(role.kind == "user_output" for role in outputs),
    ):
        raise ValueError("the signature does not fit the graph")
    ranges = {
        name: (_optional(int, bounds["min_val"]), _optional(int, bounds["max_val"]))
        for name, bounds in data["range_constraints"].items()
    }
    guards = [_a(str, guard) for guard in data.get("guards_code", ())]
    return Program(graph, inputs, outputs, input_paths, output_paths, ranges, guards)


def decode_tensor_meta(data: Any) -> TensorMeta:
    sizes, strides = tuple(map(_size, data["sizes"])), tuple(map(_size, data["strides"]))
    limits.check_shape([size if isinstance(size, int) else 1 for size in sizes], "a tensor")
    is_dense = data["layout"] == _STRIDED
    if is_dense and len(sizes) != len(strides):
        raise ValueError("a tensor has not one stride for each axis")
    return TensorMeta(_scalar_type(data["dtype"]), sizes, strides, _size(data["storage_offset"]), is_dense)


def _a(kind: type[T], value: Any) -> T:
    if type(value) is not kind:
        raise TypeError(f"expected a value of type {kind.__name__}, but found {value!r:.40}")
    return value


def _optional(kind: type[T], value: Any) -> T | None:
    return None if value is None else _a(kind, value)


def _case(union: Any) -> tuple[str, Any]:
    [(kind, value)] = union.items()
    return kind, value


def _scalar_type(number: Any) -> ScalarType:
    return ScalarType(_SCALAR_TYPES.get(number) or f"type {_a(int, number)}")


def _size(data: Any) -> Size:
    if "as_int" in data:
        return _a(int, data["as_int"])
    symbolic = data["as_expr"]
    return Symbolic(_a(str, symbolic["expr_str"]), _optional(int, (symbolic.get("hint") or {}).get("as_int")))


def _graph(data: Any, depth: int) -> Graph:
    limits.NESTING.check(depth)
    limits.NODES.check(len(data["nodes"]))
    return Graph(
        [_argument(each, depth) for each in data["inputs"]],
        [_argument(each, depth) for each in data["outputs"]],
        [_node(each, depth) for each in data["nodes"]],
        {name: decode_tensor_meta(meta) for name, meta in data["tensor_values"].items()},
        {name: _size(size) for name, size in data["sym_int_values"].items()},
        frozenset(data.get("sym_float_values", ())),
    )


def _node(data: Any, depth: int) -> Node:
    outputs = [_argument(each, depth) for each in data["outputs"]]
    outputs = [each for output in outputs for each in (output if isinstance(output, list) else [output])]
    first = next((output.name for output in outputs if isinstance(output, Reference)), "")
    return Node(
        _a(str, data["target"]),
        _a(str, data.get("name") or first),
        [(_a(str, each["name"]), _argument(each["arg"], depth)) for each in data["inputs"]],
        outputs,
        _a(str, data["metadata"].get("stack_trace", "")),
        _a(str, data["metadata"].get("nn_module_stack", "")),
    )


def _reference(data: Any) -> Reference:
    return Reference(_a(str, data["name"]))


def _float(data: Any) -> float:
    return float(data)  # Infinities and NaN are written as strings.


def _nested(union: Any) -> Any:
    kind, value = _case(union)
    return _SINGLES[kind](value)


_SINGLES: dict[str, Callable[[Any], Any]] = {
    "as_none": lambda _: None,
    "as_tensor": _reference,
    "as_name": lambda name: Reference(_a(str, name)),
    "as_int": lambda value: _a(int, value),
    "as_float": _float,
    "as_bool": lambda value: _a(bool, value),
    "as_string": lambda value: _a(str, value),
    "as_complex": lambda value: complex(_float(value["real"]), _float(value["imag"])),
    "as_scalar_type": _scalar_type,
    **dict.fromkeys(("as_sym_int", "as_sym_float", "as_sym_bool", "as_optional_tensor"), _nested),
}


def _argument(data: Any, depth: int) -> Any:
    kind, value = _case(data)
    if kind in _SINGLES:
        return _SINGLES[kind](value)
    if decode := _SINGLES.get(kind.removesuffix("s")):
        return list(map(decode, _a(list, value)))
    return _graph(value["graph"], depth + 1) if kind == "as_graph" else Opaque(kind.removeprefix("as_"))


def _role(data: Any) -> Role:
    kind, spec = _case(data)
    return Role(kind, next((_a(str, value) for key, value in spec.items() if key.endswith("_name")), ""))


def _leaves(tree: Any, fields: dict[str, Any], path: Path = ()) -> Iterator[Path]:
    """The path to each leaf of a pytree. The context of a dict or a dataclass lists its keys, in JSON once more."""
    limits.NESTING.check(len(path))
    if tree["type"] is None:
        yield path
        return
    children, context = tree["children_spec"], tree["context"]
    keys: Any = None
    if tree["type"] == "collections.namedtuple":
        keys = fields.get(context)
    elif tree["type"] == "collections.defaultdict":
        keys = context["dict_context"]
    elif isinstance(context, str) and context.startswith("["):
        keys = json.loads(context)
        keys = keys[0] if keys and isinstance(keys[0], list) else keys  # A dataclass lists its absent fields second.
    has_keys = isinstance(keys, list) and len(keys) == len(children)
    for index, child in enumerate(children):
        yield from _leaves(child, fields, (*path, str(keys[index]) if has_keys else index))
