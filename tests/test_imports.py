import graphlib

import grimp
import pytest


@pytest.mark.parametrize("package", ["polynas", "polynas_cli", "workers", "search"])
def test_no_modules_import_each_other_even_inside_functions(package):
    graph = grimp.build_graph(package, cache_dir=None)
    imports = {each: graph.find_modules_directly_imported_by(each) for each in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports)
