import importlib
import pkgutil

import litesmith.passes
import litesmith.quantize
from litesmith.driver.pass_table import MODULE_OF_FLAG
from litesmith.ir import Pass


def test_the_table_lists_exactly_the_passes_that_are_defined():
    packages = (litesmith.passes, litesmith.quantize)
    names = [found.name for each in packages for found in pkgutil.walk_packages(each.__path__, f"{each.__name__}.")]
    members = [member for name in names for member in vars(importlib.import_module(name)).values()]
    passes = [member for member in members if isinstance(member, Pass)]
    defined = {(flag, each.function.__module__) for each in passes for flag in (each.name, *each.aliases)}
    assert defined == set(MODULE_OF_FLAG.items())
