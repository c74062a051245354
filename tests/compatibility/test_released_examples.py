"""Test that the examples in the manual of release 0.1.0 still run."""

import json
import shutil
from types import SimpleNamespace

import pytest

from tests.compatibility.helpers import RELEASED_DIRECTORY
from tests.helpers import ROOT

EXAMPLES = json.loads((RELEASED_DIRECTORY / "examples.json").read_text())


def run_python_example(page):
    namespace = {"__name__": __name__}
    exec(EXAMPLES[page]["python"][0], namespace)
    return SimpleNamespace(**namespace)


@pytest.fixture
def data_directory(tmp_path, monkeypatch):
    """Create the working directory's `data`, with the released test scene as its training split."""
    for name in ("garments", "views"):
        shutil.copytree(RELEASED_DIRECTORY / "data" / name / "test", tmp_path / "data" / name / "train")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", EXAMPLES)
def test_released_examples_are_in_the_current_manual(page):
    """The manual's own tests parse each of its commands, and run the quick ones."""
    manual = "\n".join(path.read_text("utf-8") for path in (ROOT / "README.md", *ROOT.glob("docs/*.md")))
    for example in EXAMPLES[page]["commands"] + EXAMPLES[page]["python"]:
        assert example in manual


@pytest.mark.usefixtures("data_directory")
def test_released_cloth_example_hangs_a_shirt():
    assert run_python_example("cloth.md").cloth.vertices_m[:, 2].max() == pytest.approx(1.0, abs=0.03)


@pytest.mark.usefixtures("data_directory")
def test_released_dataset_example_loads_a_view():
    example = run_python_example("dataset.md")
    assert len(example.views) == 2
    assert example.item["mask"].any()
