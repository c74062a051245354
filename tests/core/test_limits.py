"""Test that input which exceeds a limit, is damaged or has a newer format raises one error that names it."""

import json
import shutil

import numpy as np
import pytest

from foldline import api
from foldline.cell.station_config import load_station
from foldline.core.config import parse_settings, read_yaml
from foldline.core.errors import BatchError, InputError
from foldline.core.io.files import find_shards, read_arrays, read_json, write_arrays, write_json
from foldline.core.seeds import make_rng
from foldline.orchestration.job_config import load_job
from foldline.planning.plan import read_plan
from foldline.policies.settings import PolicySettings
from foldline.trials.record import TrialRecorder, count_successes_by_model
from tests.helpers import ROOT

DATA = ROOT / "tests/data"
MERGE_CHAIN = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n}, ' * 9}]}}\n" for n in range(9))
ALIAS_CHAIN = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(100))


@pytest.mark.parametrize(
    ("read", "name", "message"),
    [
        (load_station, "aliases.yaml", "100,000 values"),
        (load_station, "deep.yaml", "32 levels"),
        (read_plan, "deep.json", "32 levels"),
        (api.touch, "huge-frame.mov", "36 megapixels"),
    ],
)
def test_readers_reject_files_exceeding_limits(read, name, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(DATA / name)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param(MERGE_CHAIN, "100,000 values", id="merge keys"),
        pytest.param(ALIAS_CHAIN, "32 levels", id="alias chain"),
        pytest.param("a: 1\n" * 60_000, "0.25 MB", id="size"),
        pytest.param("a: " + "9" * 5000, "impossible date, number", id="digits"),
        ("&a [*a]", "32 levels"),
        ("last_day: 2027-02-30", "impossible date"),
        ("last_day: 2027-13-01", "impossible date"),
        ("{{a: [{b: 1}]}: 1}", "impossible date, number or key|not valid YAML"),
    ],
)
def test_read_yaml_rejects_unusable_documents(tmp_path, content, message):
    (tmp_path / "job.yaml").write_text(content)
    with pytest.raises(InputError, match=rf"job\.yaml.*({message})"):
        load_job(tmp_path / "job.yaml", "fold")


def test_read_yaml_expands_ordinary_aliases(tmp_path):
    (tmp_path / "arms.yaml").write_text("left: &arm {model: ur5, yaw_deg: 180}\nright: {<<: *arm, yaw_deg: 0}\n")
    assert read_yaml(tmp_path / "arms.yaml")["right"] == {"model": "ur5", "yaw_deg": 0}


def test_read_json_accepts_32_levels_and_rejects_33(tmp_path):
    (tmp_path / "a.json").write_text("[" * 32 + "]" * 32)
    assert json.dumps(read_json(tmp_path / "a.json")) == "[" * 32 + "]" * 32
    (tmp_path / "a.json").write_text("[" * 33 + "]" * 33)
    with pytest.raises(InputError, match="32 levels"):
        read_json(tmp_path / "a.json")


def test_newer_format_is_reported_before_its_unknown_keys(tmp_path):
    write_json(tmp_path / "plan.json", {"format": "foldline.plan/2", "moves": []})
    with pytest.raises(InputError, match=r"plan\.json has the format 'foldline.plan/2'.*Upgrade Foldline"):
        read_plan(tmp_path / "plan.json")


def test_read_arrays_names_every_damaged_archive(tmp_path):
    path = tmp_path / "grasp.npz"
    values = np.arange(500)
    write_arrays(path, "foldline.grasps/2", {"grasp": values})
    intact = path.read_bytes()
    rng = make_rng("damaged archives")
    damaged_contents = [b"", b"not an archive", intact[: len(intact) // 2]]
    for index in rng.integers(len(intact), size=400):
        damaged_contents.append(intact[:index] + bytes([intact[index] ^ rng.integers(1, 256)]) + intact[index + 1 :])
    error_count = 0
    for content in damaged_contents:
        path.write_bytes(content)
        try:
            assert (read_arrays(path, "foldline.grasps/2", ["grasp"])["grasp"] == values).all()
        except InputError as error:
            assert "grasp.npz" in str(error) and "pickle" not in str(error)
            error_count += 1
    assert error_count > 300


def test_read_arrays_rejects_pickled_objects_without_advising_pickle(tmp_path):
    np.savez(tmp_path / "a.npz", format="foldline.grasps/2", grasp=np.array([{}], object))
    with pytest.raises(InputError, match=r"a\.npz is damaged") as raised:
        read_arrays(tmp_path / "a.npz", "foldline.grasps/2")
    assert "allow_pickle" not in str(raised.value)


def test_shard_listing_skips_macos_metadata(tmp_path):
    for name in ("batch/a.npz", "batch/._a.npz", "__MACOSX/batch/a.npz", ".unfinished.partial/a.npz"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert find_shards(tmp_path) == [tmp_path / "batch/a.npz"]


def test_truncated_trial_record_does_not_stop_other_trials(tmp_path, caplog):
    metadata = {"task": "fold", "station": "lab", "simulated": True}
    (tmp_path / "weights").write_text("weights")
    TrialRecorder(tmp_path / "monday/trial-0", 0, {"touch": tmp_path / "weights"}, **metadata).update_fields(
        success=True
    )
    shutil.copytree(tmp_path / "monday/trial-0", tmp_path / "monday/trial-1")
    (tmp_path / "monday/trial-1/trial.json").write_text('{"format": "foldline.tri')
    assert list(count_successes_by_model(tmp_path, "lab").values()) == [{"fold": {"judged": 1, "successes": 1}}]
    assert "trial-1" in caplog.text
    with pytest.raises(BatchError, match="trial-1") as raised:
        api.replay(tmp_path / "monday", tmp_path / "monday.rrd")
    assert raised.value.results["trials"] == 1


@pytest.mark.parametrize(
    ("command", "arguments", "message"),
    [
        (api.fold, {"trials": 10**9}, "--trials must be at most 100,000, got 1000000000"),
        (api.fold, {"trials": 0}, "--trials must be at least 1"),
        (api.evaluate_sessions, {"seed": -1}, "--seed must be at least 0"),
        (api.collect, {"grasps": 10**9}, "--grasps must be at most 1,000,000"),
        (api.evaluate_touch, {"scenes": 10**9}, "--scenes must be at most"),
        (api.evaluate_descriptors, {"scenes": 10**9}, "--scenes must be at most"),
        (api.evaluate_affordance, {"points": 10**9}, "--points must be at most"),
    ],
)
def test_commands_reject_counts_exceeding_limits(command, arguments, message):
    with pytest.raises(InputError, match=message):
        command(**arguments)


@pytest.mark.parametrize("settings", [{"settle_s": 500}, {"time_limit_s": 240_000}, {"tension_force_n": 3000}])
def test_policy_settings_reject_wrong_units(settings):
    with pytest.raises(InputError, match="nearest valid value"):
        parse_settings(PolicySettings, settings, "params.yaml")
