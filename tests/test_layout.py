"""The package can be read from the bottom up: its imports do not run in circles."""

import grimp
import pytest


def circles(graph):
    """Each group of modules that all reach one another through their imports."""
    reaches = {module: graph.find_upstream_modules(module) for module in graph.modules}
    groups = {
        frozenset({module, *(other for other in upstream if module in reaches[other])})
        for module, upstream in reaches.items()
    }
    return [sorted(group) for group in groups if len(group) > 1]


def test_a_circle_is_found():
    graph = grimp.ImportGraph()
    for importer, imported in ("ab", "bc", "ca", "cd"):
        graph.add_import(importer=importer, imported=imported)
    assert circles(graph) == [["a", "b", "c"]]


@pytest.mark.parametrize(("type_hints", "largest"), [(False, 1), (True, 4)])
def test_no_import_circle_at_run_time_and_none_over_four_files_in_type_hints(type_hints, largest):
    graph = grimp.build_graph("sayso", exclude_type_checking_imports=not type_hints, cache_dir=None)
    assert [circle for circle in circles(graph) if len(circle) > largest] == []
