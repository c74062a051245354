"""Test creating, correcting and saving plans on the page, in a real browser."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps
from playwright.sync_api import expect

from foldline import api
from foldline.planning.plan import SHIPPED_PLAN_DIRECTORY, read_plan


def get_saved_regions(path):
    return [get_step_regions(step) for step in read_plan(path).steps]


def get_step_regions(step):
    return [(pick.region, place.region) for pick, place in zip(step.picks, step.places, strict=True)]


def list_plan_names(server):
    return sorted(path.name for path in server.workspace.glob("plans/*"))


def test_two_hand_mode_does_not_extend_complete_step(ui, page_server):
    ui.open_photo()
    ui.click_points("sleeve_left", "centre")
    ui.page.get_by_label("Two hands").check()
    ui.click_points("bottom_left", "shoulder_left")
    expect(ui.page.locator("#prompt")).to_have_text("Step 2: click the second hand's pick.")
    ui.save_plan()
    expect(ui.status).to_contain_text("Step 2 is incomplete")
    ui.click_points("bottom_right", "shoulder_right")
    ui.save_plan()
    expected = [[("sleeve", "body")], [("bottom", "shoulder"), ("bottom", "shoulder")]]
    assert get_saved_regions(page_server.workspace / "plans/my-fold.json") == expected


def test_undo_and_redo_cover_clicks_drags_and_removals(ui):
    ui.open_photo()
    ui.click_points("bottom_left", "shoulder_left")
    ui.drag_point("shoulder_left", "centre")
    ui.click_button("Remove step 1")
    states = [[], [["bottom → body"]], [["bottom → shoulder"]], [["bottom → …"]], []]
    for expected in states[1:]:
        ui.click_button("Undo")
        assert ui.get_step_texts() == expected
    expect(ui.page.locator("#undo")).to_be_disabled()
    for expected in reversed(states[:-1]):
        ui.page.keyboard.press("Control+Shift+Z")
        ui.wait_until_idle()
        assert ui.get_step_texts() == expected


def test_imitate_returns_clicked_pixels_of_saved_plan(ui, page_server):
    points = ["sleeve_left", "collar"]
    ui.open_photo()
    ui.click_points(*points)
    ui.save_plan()
    (step,) = api.imitate(page_server.workspace / "plans/my-fold.json", image=ui.photo_path)["steps"]
    expected_px = np.array([ui.get_pixel(point) for point in points])
    assert np.array([step["picks"][0]["pixel"], step["places"][0]["pixel"]]) == pytest.approx(expected_px, abs=2)
    assert ui.get_marker_pixels() == pytest.approx(expected_px, abs=2)


def test_point_on_the_floor_is_rejected(ui):
    ui.open_photo()
    ui.click_points("floor")
    expect(ui.status).to_contain_text("not on the garment")
    assert ui.get_step_texts() == []
    ui.click_points("bottom_left", "floor", "shoulder_left")
    before_px = ui.get_marker_pixels()
    for destination_px in ("floor", (-30, 100)):
        ui.drag_point("bottom_left", destination_px)
        expect(ui.status).to_contain_text("not on the garment")
        assert ui.get_marker_pixels() == pytest.approx(before_px)
    assert ui.get_step_texts() == [["bottom → shoulder"]]


def test_double_click_adds_one_point(ui):
    ui.open_photo()
    ui.click_points("bottom_left", "bottom_left")
    assert ui.get_step_texts() == [["bottom → …"]]


def test_across_option_aligns_place_target_and_is_saved(ui, page_server):
    ui.open_photo()
    level_px = ui.get_pixel("bottom_right")
    offset_px = (ui.get_pixel("shoulder_right") - level_px) / 4
    ui.click_points("bottom_left", level_px + offset_px, "bottom_right", "shoulder_right")
    for checkbox in ui.page.get_by_label("straight across").all():
        checkbox.click()
        ui.wait_until_idle()
    expect(ui.status).to_contain_text("Step 2 would run along the garment")
    assert np.linalg.norm(ui.get_marker_pixels(".place")[0] - level_px) < np.linalg.norm(offset_px) / 3
    ui.save_plan()
    assert [step.across for step in read_plan(page_server.workspace / "plans/my-fold.json").steps] == [True, False]
    ui.click_button("New plan")
    ui.open_saved_plan("my-fold")
    assert [checkbox.is_checked() for checkbox in ui.page.get_by_label("straight across").all()] == [True, False]


def test_save_waits_for_a_drag_with_delayed_response(ui, page_server):
    ui.open_photo()
    ui.click_points("bottom_left", "shoulder_left")
    held_routes = []
    ui.page.route("**/resolve_target*", lambda route: held_routes.append(route))
    ui.drag_point("shoulder_left", "centre", wait=False)
    ui.click_button("Save", wait=False)
    assert list_plan_names(page_server) == []
    held_routes[0].continue_()
    expect(ui.status).to_have_text("Saved plans/my-fold.json.")
    assert get_saved_regions(page_server.workspace / "plans/my-fold.json") == [[("bottom", "body")]]


def test_drag_is_reverted_while_the_server_is_down_and_saved_after_its_restart(ui, page_server):
    ui.open_photo()
    ui.click_points("bottom_left", "shoulder_left")
    page_server.stop()
    ui.drag_point("shoulder_left", "centre")
    expect(ui.status).to_contain_text("The server is not answering")
    assert ui.get_marker_pixels(".place")[0] == pytest.approx(ui.get_pixel("shoulder_left"), abs=2)
    page_server.start()
    ui.drag_point("shoulder_left", "centre")
    ui.save_plan()
    assert ui.get_marker_pixels(".place")[0] == pytest.approx(ui.get_pixel("centre"), abs=2)
    assert get_saved_regions(page_server.workspace / "plans/my-fold.json") == [[("bottom", "body")]]


def test_unsaved_plan_persists_across_photos_invalid_files_and_reload(ui, tmp_path):
    ui.open_photo()
    ui.click_points("sleeve_left", "centre")
    shift_px = 40
    with Image.open(ui.photo_path) as image:
        padded = ImageOps.expand(image, (0, shift_px, 0, 0), image.getpixel((0, 0)))
        padded.crop((0, 0, *image.size)).save(tmp_path / "shifted.png")
        Image.new("RGB", image.size, "white").save(tmp_path / "blank.png")
    ui.drop_file(tmp_path / "blank.png")
    expect(ui.page.locator(".marker")).to_have_count(0)
    ui.drop_file(tmp_path / "shifted.png")
    expected_px = ui.get_pixel("centre") + np.array([0, shift_px])
    assert ui.get_marker_pixels(".place")[0] == pytest.approx(expected_px, abs=shift_px / 3)
    for name, expected_message in (("notes.jpg", "as an image"), ("notes.json", "is not a plan file")):
        (tmp_path / name).write_text("{ text")
        ui.drop_file(tmp_path / name)
        expect(ui.status).to_contain_text(expected_message)
    ui.reload_page()
    assert ui.get_step_texts() == [["sleeve → body"]]
    expect(ui.page.locator(".marker")).to_have_count(2)
    expect(ui.page.locator("#plan-state")).to_have_text("Unsaved changes")


def test_replacing_an_unsaved_plan_needs_confirmation(ui):
    ui.open_photo()
    ui.click_points("sleeve_left", "centre")
    for answer, expected_step_count in (("Cancel", 1), ("Discard", 2)):
        ui.page.set_input_files("#plan-file", SHIPPED_PLAN_DIRECTORY / "sleeves-fold.json")
        ui.answer_dialog(answer)
        assert len(ui.get_step_texts()) == expected_step_count


def test_corrected_plan_replaces_its_file(ui, page_server):
    ui.open_photo()
    ui.click_points("bottom_left", "collar")
    ui.save_plan("hem up")
    ui.click_button("New plan")
    ui.open_saved_plan("hem up")
    ui.drag_point("collar", "shoulder_left")
    ui.save_plan()
    assert list_plan_names(page_server) == ["hem up.json"]
    assert get_saved_regions(page_server.workspace / "plans/hem up.json") == [[("bottom", "shoulder")]]
    ui.click_button("Delete hem up", wait=False)
    ui.answer_dialog("Delete")
    assert list_plan_names(page_server) == []
    expect(ui.page.locator("#plan-state")).to_have_text("Unsaved changes")


def test_save_requires_confirmation_to_overwrite_other_plan_or_external_edit(ui, page_server):
    path = page_server.workspace / "plans/my-fold.json"
    path.parent.mkdir()
    ui.open_photo()
    ui.click_points("bottom_left", "shoulder_left")
    for expected_question in ("already exists", "has changed since you opened it"):
        shutil.copy(SHIPPED_PLAN_DIRECTORY / "sleeves-fold.json", path)
        for answer, expected_step_count in (("Cancel", 2), ("Replace", 1)):
            ui.click_button("Save", wait=False)
            expect(ui.page.locator("dialog")).to_contain_text(expected_question)
            ui.answer_dialog(answer)
            assert len(read_plan(path).steps) == expected_step_count


def test_taught_plan_is_listed_beside_damaged_files_and_saved_in_place(ui, page_server):
    taught_path = page_server.workspace / "data/plans/demo.mov/plan.json"
    taught_path.parent.mkdir(parents=True)
    step = {"picks": [{"canonical": [0.27, 0.97]}], "places": [{"canonical": [0.27, 0.12]}]}
    taught_path.write_text(json.dumps({"steps": [step, step]}))
    (page_server.workspace / "plans").mkdir()
    for name in ("truncated.json", "._truncated.json"):
        (page_server.workspace / "plans" / name).write_text('{"steps": [')
    ui.reload_page()
    expect(ui.page.locator("#plans small")).to_have_text(["cannot be read", "shirt, 2 steps, taught by video"])
    ui.open_saved_plan("demo.mov")
    ui.click_button("Remove step 2")
    ui.save_plan()
    (saved_step,) = read_plan(taught_path).steps
    assert saved_step.picks[0].canonical == (0.27, 0.97)


def test_invalid_name_seed_and_empty_plan_show_error_messages(ui, page_server):
    ui.save_plan()
    expect(ui.status).to_contain_text("The plan has no steps")
    ui.drop_file(SHIPPED_PLAN_DIRECTORY / "sleeves-fold.json")
    for name in ("", "../outside", ".hidden", "a" * 300):
        ui.save_plan(name)
        expect(ui.status).to_contain_text("Give the plan a name of 1 to 60 characters")
    for seed in ("", "-1", "1.5", "1e30"):
        ui.page.fill("#seed", seed)
        ui.click_button("Try in simulation")
        expect(ui.status).to_contain_text("The seed must be a whole number")
    assert list_plan_names(page_server) == []


def test_plan_for_another_garment_is_not_drawn_or_extended(ui):
    ui.open_photo()
    ui.drop_file(SHIPPED_PLAN_DIRECTORY / "single-fold.json")
    ui.click_points("centre")
    expect(ui.status).to_contain_text("The plan is for a square, and this photo shows a shirt")
    expect(ui.page.locator(".marker")).to_have_count(0)
