"""Each operator against eager PyTorch, as imported and as converted; and the table against PyTorch's schemas."""

import inspect

import pytest

from litesmith.importers.pytorch import registry
from litesmith.ir import dtypes

pytestmark = pytest.mark.slow
torch = pytest.importorskip("torch")

from support.torch_calls import GROUPS, STATIC, inputs, program_of  # noqa: E402
from support.torch_models import assert_converts  # noqa: E402

WITH_DYNAMIC_SIZES = ("creation", "sizes", "views", "joining", "indexing", "writing in place", "pools", "attention")
"""PyTorch takes several times as long to trace with dynamic sizes, so the groups that only pass them on have none."""


@pytest.mark.parametrize("group", GROUPS | STATIC)
def test_operators_match_pytorch(group, tmp_path):
    other_sizes = inputs(3, 10) if group in WITH_DYNAMIC_SIZES else None
    assert_converts(program_of((GROUPS | STATIC)[group]), tmp_path, inputs(), other_sizes)


@pytest.mark.parametrize("group", ["normalization"])
def test_decomposed_programs_match_pytorch(group, tmp_path):
    assert_converts(program_of(GROUPS[group]), tmp_path, inputs(), decomposed=True)


SYNONYMS = [(0, "valid"), (None, -1), (dtypes.I64, 4)]
"""Our spellings of a padding, of no padding index, and of a type, each with the schema's."""


def schemas():
    """Each entry of the table that has a schema, with those of its overloads whose arguments it takes."""
    import torch.ao.quantization.fx._decomposed

    for key, operator in registry.OPERATORS.items():
        namespace, name, overload = [*key.split("."), ""][:3]
        if namespace in ("aten", "prims", "quantized_decomposed") and not operator.function.__code__.co_posonlyargcount:
            packets = (getattr(getattr(torch.ops, namespace), each, None) for each in (name, f"{name}_"))
            packet = next(each for each in packets if each and (not overload or overload in each.overloads()))
            yield (
                key,
                operator,
                [getattr(packet, each)._schema for each in ([overload] if overload else packet.overloads())],
            )


def test_the_table_has_the_names_and_the_defaults_of_the_schemas():
    """A file leaves out the arguments that have their defaults, so a wrong default would be a wrong result."""
    wrong = []
    for key, operator, overloads in schemas():
        parameters, fitting = inspect.signature(operator.function).parameters, 0
        for schema in overloads:
            given = {operator.parameter_for(each.name): each for each in schema.arguments}
            unknown = [
                each
                for each in schema.arguments
                if not operator.parameter_for(each.name) and each.name not in registry.HARMLESS
            ]
            if any(not each.has_default_value() for each in unknown) or not _is_for(schema, operator):
                continue
            fitting += 1
            for name, argument in given.items():
                if (
                    name
                    and argument.has_default_value()
                    and not _same(parameters[name].default, argument.default_value)
                ):
                    wrong.append(f"{schema}: {name} is {parameters[name].default}")
        if not fitting:
            wrong.append(f"{key} fits none of {list(map(str, overloads))}")
    assert not wrong, "\n".join(wrong)


def _is_for(schema, operator):
    found = registry.find(schema.name.replace("::", "."), schema.overload_name or "default")
    return found is not None and found.function is operator.function


def _same(ours, theirs):
    """One number stands for the same on every axis."""
    if isinstance(theirs, list):
        return list(ours) == theirs if isinstance(ours, (list, tuple)) else set(theirs) <= {ours}
    return ours == theirs or (ours, theirs) in SYNONYMS
