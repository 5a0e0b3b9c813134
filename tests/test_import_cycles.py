"""No module imports itself through others. Imports inside functions count; those for type checking do not."""

import graphlib

import grimp


def test_no_module_is_in_an_import_cycle():
    graph = grimp.build_graph("litesmith", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(graphlib.TopologicalSorter(imports).static_order())  # A CycleError lists the cycle.
    assert len(order) == len(imports)
