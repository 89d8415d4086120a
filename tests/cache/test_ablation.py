"""The ablation benchmark keeps in step with the policy's source."""

import ast

import pytest

from benchmarks.ablation import PACKAGE, PARTS, without


@pytest.mark.parametrize("part", PARTS)
def test_each_part_can_be_switched_off(part):
    path, text = without(part, PACKAGE)
    assert ast.dump(ast.parse(text)) != ast.dump(ast.parse(path.read_text()))
