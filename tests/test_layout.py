"""Imports point only downward, between files and between folders, for types too."""

import ast
import graphlib
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def imports():
    """Pairs of paths: a module, and one that it imports anywhere in its text."""
    for path in (ROOT / "jelm").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("jelm."):
                base = ROOT / node.module.replace(".", "/")
                for name in node.names:
                    options = (
                        base / f"{name.name}.py",
                        base / name.name / "__init__.py",
                        base.with_suffix(".py"),
                        base / "__init__.py",
                    )
                    yield (
                        path.relative_to(ROOT),
                        next(filter(Path.exists, options)).relative_to(ROOT),
                    )


@pytest.mark.parametrize("depth", [2, 3, 4])
def test_no_import_cycle(depth):
    """At each depth, a folder counts as one module."""
    graph = defaultdict(set)
    for user, used in imports():
        if user.parts[:depth] != used.parts[:depth]:
            graph[user.parts[:depth]].add(used.parts[:depth])
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) > 10
