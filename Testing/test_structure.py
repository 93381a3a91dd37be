"""Rules about the source tree that import-linter and ruff do not check."""

import ast
from collections import Counter

from support.shared_data import ROOT

SOURCE_PATHS = sorted(ROOT.glob("PancreasRadiomics*/**/*.py"))


def test_no_two_public_classes_share_a_name():
    trees = (ast.parse(path.read_bytes()) for path in SOURCE_PATHS)
    counts = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert len(counts) > 100
    assert [name for name, count in counts.items() if count > 1 and not name.startswith("_")] == []
