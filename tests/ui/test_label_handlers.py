"""Test labelling points on the page, in a real browser."""

import hashlib
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

from foldline.core.io.point_queries import read_points
from foldline.core.io.tables import read_table


@pytest.fixture
def table_path(page_server):
    return page_server.workspace / "data/photos/clicked.csv"


def start_labelling(ui, region=None, garment=None):
    ui.open_photo()
    ui.click_button("Label points")
    if garment is not None:
        ui.page.fill("#garment-name", garment)
    if region is not None:
        ui.page.select_option("#new-region", region)


def store_photo(ui, table_path):
    """Copy the photo of `ui` into the directory of `table_path`, named as in version 0.1.0, and return that name."""
    name = f"{hashlib.sha256(ui.photo_path.read_bytes()).hexdigest()[:16]}.png"
    table_path.parent.mkdir(parents=True)
    shutil.copy(ui.photo_path, table_path.with_name(name))
    return name


def get_regions(table_path):
    return [point.region for point in read_points(table_path)]


def test_label_is_corrected_moved_deleted_and_restored(ui, table_path):
    start_labelling(ui, "collar", "blue, tee")
    ui.click_points("shoulder_left")
    ui.page.select_option("#new-region", "body")
    ui.click_points(ui.get_pixel("shoulder_left") + 3)
    assert get_regions(table_path) == ["collar"]
    ui.page.get_by_label("Region of label 1").select_option("shoulder")
    ui.wait_until_idle()
    ui.drag_point("shoulder_left", "shoulder_right")
    (point,) = read_points(table_path)
    assert (point.region, point.garment) == ("shoulder", "blue, tee")
    assert point.pixel == pytest.approx(ui.get_pixel("shoulder_right"), abs=1.5)
    assert point.image.read_bytes() == ui.photo_path.read_bytes()
    ui.click_points("shoulder_right")
    ui.page.keyboard.press("Delete")
    ui.wait_until_idle()
    assert read_points(table_path) == []
    ui.click_button("Undo")
    assert read_points(table_path) == [point]


def test_saved_labels_are_shown_in_a_new_tab(ui, table_path):
    start_labelling(ui, "bottom", "tee")
    ui.click_points("bottom_left", "bottom_right", "bottom_right")
    ui.page.evaluate("sessionStorage.clear()")
    ui.reload_page()
    ui.click_button("Label points")
    ui.page.locator("#labelled-photos button", has_text="2 labels").click()
    ui.wait_until_idle()
    expected_px = np.array([ui.get_pixel("bottom_left"), ui.get_pixel("bottom_right")])
    assert ui.get_marker_pixels() == pytest.approx(expected_px, abs=1.5)
    expect(ui.page.locator("#garment-name")).to_have_value("tee")
    ui.page.fill("#garment-name", "=polo")
    ui.page.keyboard.press("Enter")
    ui.wait_until_idle()
    assert [point.garment for point in read_points(table_path)] == ["=polo", "=polo"]


def test_label_requires_region_garment_name_and_off_garment_confirmation(ui, table_path):
    start_labelling(ui)
    ui.click_points("collar")
    expect(ui.status).to_contain_text("Choose the region first")
    ui.page.select_option("#new-region", "collar")
    ui.click_points("collar")
    expect(ui.status).to_contain_text("Enter the garment's name")
    ui.page.fill("#garment-name", "tee")
    for answer, expected_label_count in (("Cancel", 0), ("Label it", 1)):
        assert not table_path.exists()
        ui.page.mouse.click(*ui.get_screen_position("floor"))
        ui.answer_dialog(answer)
        expect(ui.page.locator(".marker")).to_have_count(expected_label_count)


def test_contradicting_rows_of_an_existing_table_are_flagged(ui, table_path):
    image = store_photo(ui, table_path)
    table_path.write_text(f"image,x,y,region,garment\n{image},240,120,collar,tee\n{image},241,121,body,tee\n")
    start_labelling(ui)
    expect(ui.page.locator("#labels .failure")).to_have_text(["contradicts label 2", "contradicts label 1"])
    ui.click_button("Delete label 2")
    expect(ui.page.locator("#labels .failure")).to_have_count(0)
    assert get_regions(table_path) == ["collar"]


def test_edit_keeps_the_other_cells_of_a_table_saved_by_a_spreadsheet(ui, table_path):
    image = store_photo(ui, table_path)
    shutil.copy(ui.photo_path, table_path.with_name("renamed.png"))
    lines = [
        "Region;Image;X;Y;Garment;Notes",
        f"Collar;{image};240,5;120;tee;checked, twice",
        "body;renamed.png;240;200;tee;",
        "sleeve;other.jpg;10,25;20;polo;keep",
    ]
    table_path.write_text("\r\n".join(lines), encoding="utf-8-sig")
    other_points = read_points(table_path)[1:]
    start_labelling(ui)
    assert ui.get_marker_pixels() == pytest.approx(np.array([(240.5, 120), (240, 200)]), abs=0.5)
    ui.page.get_by_label("Region of label 1").select_option("shoulder")
    ui.wait_until_idle()
    edited_point, *points = read_points(table_path)
    assert (edited_point.pixel, edited_point.region, points) == ((240.5, 120), "shoulder", other_points)
    assert [row["notes"] for _, row in read_table(table_path, ["notes"])] == ["checked, twice", "", "keep"]


def test_edit_of_a_label_that_changed_on_disk_is_rejected(ui, table_path):
    start_labelling(ui, "collar", "tee")
    ui.click_points("collar")
    table_path.write_text(table_path.read_text().replace("collar", "body"))
    ui.click_button("Delete label 1")
    expect(ui.status).to_contain_text("changed in another window or program")
    expect(ui.page.get_by_label("Region of label 1")).to_have_value("body")
    assert get_regions(table_path) == ["body"]


def test_unreadable_table_is_left_unchanged_and_does_not_block_plans(ui, table_path):
    store_photo(ui, table_path)
    content = 'image,x,y\n"unterminated,1,2\n'
    table_path.write_text(content)
    start_labelling(ui, "collar", "tee")
    expect(ui.page.locator("#label-warning")).to_contain_text("clicked.csv, line 2")
    ui.click_points("collar")
    assert table_path.read_text() == content
    ui.click_button("Make a plan")
    ui.click_points("bottom_left", "shoulder_left")
    assert ui.get_step_texts() == [["bottom → shoulder"]]
