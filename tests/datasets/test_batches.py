"""Test storing, labelling, splitting and training on grasp batches."""

import pytest
from PIL import Image

from foldline import api
from foldline.core.errors import InputError
from foldline.core.gripper import SIDES, GraspClass
from foldline.core.io.files import write_arrays
from foldline.datasets.grasps import batches
from foldline.learning.registry import get_shipped_bundle
from foldline.learning.training import TrainingRun, TrainSettings
from foldline.touch.classifier import TouchClassifier
from foldline.touch.training import finetune_touch_classifier
from tests.datasets.helpers import write_synthetic_grasp
from tests.helpers import write_rehearsal_station


def test_read_grasps_prefers_manual_then_predicted_then_stored_label(tmp_path):
    sequence = write_synthetic_grasp(tmp_path / "open/s0g0.npz", "left", GraspClass.GOOD, "a")
    write_synthetic_grasp(tmp_path / "open/s0g1.npz", "left", GraspClass.TOO_MANY_LAYERS, "a")
    write_synthetic_grasp(tmp_path / "open/s0g2.npz", "left", GraspClass.TOO_LITTLE, "a", label=GraspClass.GOOD)
    batch_directory = batches.close_batch(tmp_path / "open")
    table_path = batch_directory / "labels.csv"
    assert batches.read_tactile_sequence(batch_directory / "s0g0.npz") == sequence
    assert Image.open(batch_directory / "s0g0.jpg").height == 300
    assert table_path.read_text().split() == ["grasp,label", "s0g0,", "s0g1,"]

    table_path.write_bytes("Grasp;Label\r\nS0g0.jpg; Too  little\r\ns0g1;\r\n".encode("utf-8-sig"))
    paths = batches.list_grasp_files(tmp_path)
    assert batches.read_grasps(paths)["grasp"].tolist() == [0, 1]
    assert batches.read_grasps(paths, TouchClassifier.load(get_shipped_bundle("touch")))["grasp"].tolist() == [0, 2, 0]


@pytest.mark.parametrize(
    ("rows", "message"),
    [("s0g0,god", "'god' is not a valid label"), ("s9g9,good", "no grasp"), ("s0g0,0\ns0g0,1", "another")],
)
def test_read_grasps_rejects_invalid_label_table(tmp_path, rows, message):
    write_synthetic_grasp(tmp_path / "batch/s0g0.npz", "left", GraspClass.GOOD, "a")
    (tmp_path / "batch/labels.csv").write_text(f"grasp,label\n{rows}\n")
    with pytest.raises(InputError, match=message):
        batches.read_grasps(batches.list_grasp_files(tmp_path))


def test_split_grasps_separates_garments_and_batches(tmp_path):
    for batch_name, garment_names in {"1": "ab", "2": "bc", "3": "cd", "4": "ce"}.items():
        for garment_name in garment_names:
            write_synthetic_grasp(tmp_path / batch_name / f"{garment_name}.npz", "left", GraspClass.GOOD, garment_name)
    for batch_name in ("2", "4"):
        (tmp_path / batch_name / batches.HELD_OUT_MARKER).touch()
    write_arrays(tmp_path / "4/f.npz", batches.FORMAT, {"garment": "f", "sampling": "uncertainty"})
    training_paths, evaluation_paths = batches.split_grasps(tmp_path)
    assert [path.parent.name + path.stem for path in training_paths] == ["1a", "1b", "3d"]
    assert [path.parent.name + path.stem for path in evaluation_paths] == ["2c", "4c", "4e"]


def test_finetune_touch_classifier_fits_each_gripper_and_is_required_on_physical_station(tmp_path):
    # The manual labels of the right gripper have their classes reversed.
    rows = ["grasp,label"]
    for index in range(24):
        side = SIDES[index % 2]
        grasp_class = GraspClass(index % 3)
        write_synthetic_grasp(tmp_path / f"batch/g{index}.npz", side, grasp_class, f"shirt {index // 6}")
        label = 2 - grasp_class if side == "right" else int(grasp_class)
        rows.append(f"g{index},{label}")
    (tmp_path / "batch/labels.csv").write_text("\n".join(rows))
    settings = TrainSettings(steps=120, batch_size=6)
    samples = batches.read_tactile_samples(batches.list_grasp_files(tmp_path))
    run = TrainingRun("", 0, tmp_path / "end")
    report = finetune_touch_classifier(
        get_shipped_bundle("touch"), samples, "rehearsal", settings, run, tmp_path / "touch"
    )
    assert [report[side]["accuracy"] for side in SIDES] == [1, 1]
    assert report["right"]["accuracy_before"] < 0.5
    assert len(report["held_out_garments"]) == 1
    assert report["left"]["learned_from"] == 9

    station_path = write_rehearsal_station(tmp_path / "jobs", {"physical: false": "physical: true"})
    (tmp_path / "jobs/calibrations/rehearsal/camera.json").unlink()
    with pytest.raises(InputError, match=r"trained on simulation.*collect --unlabelled"):
        api.collect(station_path, arm="rehearsal", out=tmp_path / "out", models=None)
    # The adapted model passes that check, so the next check is the one that fails.
    with pytest.raises(InputError, match=r"camera.json is missing"):
        api.collect(station_path, arm="rehearsal", out=tmp_path / "out", models=tmp_path)

    subset = {name: values[:12] for name, values in samples.items()}
    with pytest.raises(InputError, match="Collect and label more"):
        finetune_touch_classifier(
            get_shipped_bundle("touch"),
            subset,
            "lab",
            settings,
            TrainingRun("", 0, tmp_path / "other"),
            tmp_path / "subset",
        )
