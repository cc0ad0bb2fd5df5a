"""The package has no cycle of imports, not even through those that only a type checker reads."""

import ast
from graphlib import TopologicalSorter

from tests.support import ROOT


def test_no_imports_form_a_cycle():
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "cfgraph").rglob("*.py")
    }

    def imported(node):
        for alias in node.names:
            whole = (
                f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
            )
            yield whole if whole in paths else getattr(node, "module", None)

    graph = {}
    for module, path in paths.items():
        nodes = ast.walk(ast.parse(path.read_text("utf-8")))
        imports = [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
        graph[module] = {name for node in imports for name in imported(node) if name in paths}
    assert len(list(TopologicalSorter(graph).static_order())) == len(paths)
