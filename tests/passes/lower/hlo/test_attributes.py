"""Each attribute of a StableHLO op is read, or known to be harmless, or keeps the op from being lowered."""

import inspect

import pytest

import litesmith
from litesmith.ir import registry
from litesmith.passes.lower.hlo.attributes import UNDECLARED


@pytest.mark.slow
@pytest.mark.parametrize("dialect", ["stablehlo", "chlo"])
def test_every_attribute_that_jaxlib_has_is_known(dialect):
    theirs = pytest.importorskip(f"jaxlib.mlir.dialects.{dialect}")
    classes = {
        getattr(kind, "OPERATION_NAME", ""): kind
        for kind in vars(theirs).values()
        if inspect.isclass(kind) and not kind.__name__.endswith("Adaptor")
    }
    settable = {
        (op, name)
        for op in registry.defined_ops(dialect)
        for name in vars(classes.get(op.name, object))
        if isinstance(member := getattr(classes.get(op.name), name, None), property) and member.fset
    }
    assert len(settable) > 20
    unknown = [
        f"{op.name}.{name}"
        for op, name in settable
        if name not in UNDECLARED and name not in {attr.name for attr in op.declared_attrs.values()}
    ]
    assert not sorted(unknown), "declare each on its op, or list it in passes/lower/hlo/attributes.py"


def test_an_unknown_attribute_is_refused(tmp_path):
    (tmp_path / "model.mlir").write_text(
        """func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %y = "stablehlo.tanh"(%x) {steepness = 2.0 : f32} : (tensor<2xf32>) -> tensor<2xf32>
          return %y : tensor<2xf32>
        }"""
    )
    with pytest.raises(litesmith.ConversionError, match="does not know its attribute 'steepness'"):
        litesmith.convert(tmp_path / "model.mlir", verify=False)
