"""Test `evaluate adaptation`."""

from pathlib import Path

import pytest

from foldline import api
from foldline.core.errors import InputError


@pytest.mark.parametrize(
    ("options", "message"),
    [({"grasps": 0}, "--grasps"), ({"trials": 0}, "--trials"), ({"sampling": ["best"]}, "--sampling")],
)
def test_invalid_option_is_rejected_before_any_output(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        api.evaluate_adaptation(out=tmp_path, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.long
def test_adaptation_collects_with_both_samplings_and_resumes(tmp_path):
    metrics = api.evaluate_adaptation(seed=2, grasps=4, trials=1, out=tmp_path)
    directory = Path(metrics["folder"])
    assert (metrics["shift_seed"], metrics["curve"]["grasps"]) == (2, [0, 1, 2, 4])
    assert metrics["curve"]["uniform"][0] == metrics["curve"]["uncertainty"][0]
    assert len(list(directory.glob("*/grasps/*.npz"))) == 8
    assert (directory / "adaptation.png").exists()
    modification_times = {path: path.stat().st_mtime_ns for path in directory.rglob("*.npz")}
    assert api.evaluate_adaptation(seed=2, grasps=4, trials=1, out=tmp_path) == metrics
    assert {path: path.stat().st_mtime_ns for path in directory.rglob("*.npz")} == modification_times
