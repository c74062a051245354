"""Test the instruction templates and their splits."""

import pytest

from foldline.core.seeds import make_rng
from foldline.language.folds import FOLDS
from foldline.language.instruction_templates import get_templates, sample_instruction


@pytest.mark.parametrize("family", ["sleeve", "half", "middle", "corner", "refine"])
def test_get_templates_returns_disjoint_splits(family):
    training_templates = set(get_templates(family, "train"))
    validation_templates = set(get_templates(family, "validation"))
    test_templates = set(get_templates(family, "test"))
    assert validation_templates
    assert test_templates
    assert training_templates.isdisjoint(validation_templates | test_templates)
    assert validation_templates.isdisjoint(test_templates)


def test_sample_instruction_expands_all_template_syntax():
    for fold in FOLDS:
        assert set("{}()|").isdisjoint(sample_instruction(fold, "test", make_rng(0)))
