"""Test the page's sessions, grasps, simulations and server, in a real browser."""

import httpx
import numpy as np
import psutil
import pytest
from PIL import Image
from playwright.sync_api import expect

from foldline.core.gripper import GraspClass
from foldline.core.io.files import read_json, write_arrays, write_json
from foldline.datasets.grasps.batches import read_labels
from foldline.planning.plan import SHIPPED_PLAN_DIRECTORY, read_plan
from foldline.trials.record import FINAL_STATE_FORMAT, TrialRecorder
from foldline.trials.video import OVERHEAD_CAMERA
from tests.process_helpers import BIN_DIRECTORY

SIMULATION_TIMEOUT_MS = 900_000


def write_trial(server, name, task="fold", **results):
    directory = server.workspace / "sessions/20270101-120000" / name
    TrialRecorder(directory, 0, {}, task=task, station="lab", simulated=False).update_fields(failure=None)
    write_json(directory / "trial.json", read_json(directory / "trial.json") | results)
    return directory


def choose_option(ui, group_name, text):
    ui.page.get_by_role("radiogroup", name=group_name).last.get_by_label(text, exact=True).click()
    ui.wait_until_idle()


def test_trial_label_is_kept_when_clicked_again_and_updates_the_heading(ui, page_server):
    record_path = write_trial(page_server, "trial-0", success=True, viable=True) / "trial.json"
    ui.click_button("Sessions")
    choose_option(ui, "Success", "yes")
    assert read_json(record_path)["success"] is True
    expect(ui.status).to_be_empty()
    for text, expected_value, expected_outcome in (("no", False, "failure"), ("not judged", None, "not judged")):
        choose_option(ui, "Success", text)
        assert read_json(record_path)["success"] is expected_value
        expect(ui.page.locator("#trial h2")).to_have_text(f"fold on lab: {expected_outcome}")
        expect(ui.page.locator("#trials li")).to_contain_text(expected_outcome)
    write_json(record_path, read_json(record_path) | {"success": False})
    choose_option(ui, "Viable pair", "no")
    record = read_json(record_path)
    assert (record["viable"], record["success"]) == (False, False)


def test_trial_label_that_cannot_be_saved_is_reverted(ui, page_server):
    write_trial(page_server, "trial-0", success=True)
    ui.click_button("Sessions")
    ui.page.route("**/label_trial*", lambda route: route.abort())
    choose_option(ui, "Success", "no")
    expect(ui.status).to_contain_text("The server is not answering")
    expect(ui.page.get_by_role("radiogroup", name="Success").get_by_label("yes")).to_be_checked()


def test_trial_list_includes_valid_trials_despite_corrupt_records(ui, page_server):
    directory = write_trial(page_server, "trial-0", success=True)
    (directory / "._trial.json").write_bytes(b"\0\5\26\7")
    (directory.parent / "._trial-0").write_bytes(b"\0\5\26\7")
    contents = ['{"format": "foldline.tri', "", "[]", '{"format": "foldline.trial/1"}']
    for index, content in enumerate(contents, 1):
        (write_trial(page_server, f"trial-{index}") / "trial.json").write_text(content)
    ui.click_button("Sessions")
    expect(ui.page.locator("#trial h2")).to_have_text("fold on lab: success")
    damaged_entries = ui.page.locator("#trials button", has_text="cannot be read")
    expect(damaged_entries).to_have_count(len(contents))
    damaged_entries.last.click()
    expect(ui.page.locator("#trial")).to_contain_text("trial-1/trial.json is damaged or incomplete")


def test_results_show_each_error_against_its_limit(ui, page_server, shirt):
    write_trial(page_server, "steps", "imitate", success=False, error_m=0.062, limit_m=0.045)
    write_trial(page_server, "smoothing", "imitate", plan={"steps": []}, coverage=0.95, error_m=0, limit_m=0)
    # An exact half fold, 3 cm above the table.
    flat_m = shirt.mesh.flat_m
    vertices_m = np.column_stack([np.abs(flat_m[:, 0]), flat_m[:, 1], np.full(len(flat_m), 0.03)])
    arrays = {"vertices": vertices_m, "flat": flat_m, "torso": shirt.mesh.torso}
    write_arrays(write_trial(page_server, "half") / "final.npz", FINAL_STATE_FORMAT, arrays)
    ui.click_button("Sessions")
    for name, expected_text in (
        ("steps", "Mean error 6.2 cm, over the limit of 4.5 cm."),
        ("smoothing", "Coverage 95.0%, meeting the minimum of 92.0%."),
        ("half", "Mean error 3.0 cm, within the limit of 4.0 cm."),
    ):
        ui.page.locator("#trials button", has_text=name).click()
        expect(ui.page.locator("#outcome")).to_contain_text(expected_text)


@pytest.mark.parametrize(
    ("task", "stored_keypoints", "expected_keypoints"),
    [("hang", {}, ["shoulder", "bottom", "sleeve", "collar"]), ("fold", {"heat_keypoints": ["taught"]}, ["taught"])],
)
def test_heatmap_legend_lists_keypoints_and_colours(ui, page_server, task, stored_keypoints, expected_keypoints):
    decision = {"time_s": 1, "state": "turning", "reason": "<i>view</i> 2", "heat": "000-heat.jpg"} | stored_keypoints
    Image.new("RGB", (64, 48)).save(write_trial(page_server, "trial-0", task, decisions=[decision]) / "000-heat.jpg")
    ui.click_button("Sessions")
    ui.page.get_by_text("turning: <i>view</i> 2").click()
    expect(ui.page.get_by_alt_text("Heatmap")).to_have_js_property("naturalWidth", 64)
    entries = ui.page.locator(".heatmap-key > span")
    expect(entries).to_have_text([*expected_keypoints, "chance of a good grasp, 0 to 1", "grasp target"])
    expect(entries.first.locator(".swatch")).to_have_css("background-color", "rgb(255, 60, 60)")


def test_simulation_starts_once_blocks_nothing_and_is_cancelled(ui, page_server):
    ui.open_photo()
    ui.click_points("bottom_left", "shoulder_left")
    ui.page.locator("#start-simulation").dblclick()
    expect(ui.page.get_by_label("Simulation progress")).to_be_visible()
    ui.drag_point("shoulder_left", "centre")
    ui.save_plan()
    assert read_plan(page_server.workspace / "plans/my-fold.json").steps[0].places[0].region == "body"
    ui.reload_page()
    expect(ui.page.locator("#start-simulation")).to_be_disabled()
    request = {"draft": {"garment": "shirt", "smooth": True, "steps": []}, "seed": "0"}
    assert "already running" in httpx.post(f"{page_server.url}api/start_simulation", json=request, timeout=60).text
    assert len(list(page_server.workspace.glob("sessions/*"))) == 1
    ui.click_button("Sessions")
    workers = page_server.process.children(recursive=True)
    ui.page.locator("#cancel-simulation").click()
    expect(ui.page.locator("#simulation-text")).to_have_text("Simulation cancelled.")
    assert workers and psutil.wait_procs(workers, timeout=10)[1] == []
    assert list(page_server.workspace.glob("sessions/*")) == []


def test_simulation_reports_missing_station_file(ui, page_server):
    station_path = page_server.workspace / "robot_jobs/stations/simulated.yaml"
    ui.drop_file(SHIPPED_PLAN_DIRECTORY / "single-fold.json")
    hidden_path = station_path.rename(station_path.with_suffix(".hidden"))
    try:
        ui.click_button("Try in simulation")
        expect(ui.page.locator("#simulation-text")).to_contain_text("simulated.yaml")
    finally:
        hidden_path.rename(station_path)
    expect(ui.page.locator("#start-simulation")).to_be_enabled()


@pytest.mark.long
def test_simulation_shows_its_progress_and_its_measured_result(ui, page_server):
    ui.open_photo()
    ui.page.get_by_label("Two hands").check()
    ui.click_points("bottom_left", "shoulder_left", "bottom_right", "shoulder_right")
    ui.click_button("Try in simulation")
    summary = ui.page.locator("#simulation-text")
    expect(summary).to_contain_text("Step 1 of 1", timeout=SIMULATION_TIMEOUT_MS)
    expect(ui.page.locator("#show-result")).to_be_visible(timeout=SIMULATION_TIMEOUT_MS)
    (record_path,) = page_server.workspace.glob("sessions/*/*/trial.json")
    record = read_json(record_path)
    expect(summary).to_contain_text(f"Mean error {100 * record['error_m']:.1f} cm")
    ui.click_button("Show result")
    expect(ui.page.locator("#outcome")).to_contain_text(f"limit of {100 * record['limit_m']:.1f} cm")
    expect(ui.page.get_by_alt_text("Final state")).to_have_js_property("naturalWidth", OVERHEAD_CAMERA.size_px[0])


@pytest.mark.long
def test_grasp_label_is_saved_beside_damaged_files(ui, page_server):
    page_server.lab.run(BIN_DIRECTORY / "foldline", "collect", "--grasps", 2)
    (batch,) = page_server.workspace.glob("data/batches/simulated/*/")
    (batch / "._s0000g0000.npz").write_bytes(b"\0\5\26\7")
    (batch / "s0000g0000.npz").write_bytes(b"truncated")
    ui.click_button("Grasps")
    expect(ui.page.locator("#grasp-cards figure")).to_have_count(2)
    expect(ui.page.locator("#grasp-cards .notice")).to_contain_text("s0000g0000.npz")
    expect(ui.page.locator("#grasp-cards img")).to_have_js_property("naturalHeight", 300)
    for _ in range(2):
        choose_option(ui, "Label", "too many layers")
        assert read_labels(batch / "labels.csv") == {"s0000g0001": GraspClass.TOO_MANY_LAYERS}
    choose_option(ui, "Label", "no label")
    assert read_labels(batch / "labels.csv") == {}


def test_hover_shows_the_match(ui):
    ui.open_photo()
    ui.page.mouse.move(*ui.get_screen_position("bottom_left"))
    expect(ui.page.locator("#match-text")).to_contain_text("bottom")


def test_server_rejects_other_origins_and_paths_outside_its_directories(page_server):
    Image.new("RGB", (4, 4)).save(page_server.workspace / "private.png")
    with httpx.Client(base_url=page_server.url, timeout=60) as client:
        assert client.get("/api/list_trials").status_code == 200
        for name, value in (("Origin", "http://a.invalid"), ("Host", "a.invalid"), ("Sec-Fetch-Site", "cross-site")):
            assert client.get("/api/list_trials", headers={name: value}).status_code == 403
        assert client.get("/api/get_trial_file", params={"path": "..", "name": "private.png"}).status_code == 400
        assert client.get("/api/get_labelled_photo", params={"image": "../../private.png"}).status_code == 400
        assert client.post("/api/delete_plan", json={"path": "params.yaml"}).status_code == 400


@pytest.mark.parametrize("name", ["hat_047bf1cf.jpg", "shoes_0a30baec.jpg"])
def test_unsupported_object_gets_no_match_pick_or_label(real_data, ui, name):
    ui.drop_file(real_data / "not_garments" / name)
    for mode in ("Make a plan", "Label points"):
        ui.click_button(mode)
        expect(ui.page.locator("#prompt")).to_contain_text("Unsupported object")
        ui.page.locator("#photo-image").click()
        ui.wait_until_idle()
        expect(ui.status).to_contain_text("Unsupported object")
        expect(ui.page.locator(".marker")).to_have_count(0)
        expect(ui.page.locator("#match")).to_be_hidden()
