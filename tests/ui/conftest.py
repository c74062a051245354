"""These fixtures run `foldline ui` in a workspace and drive it with Chromium."""

import base64
import os
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from foldline.bringup.simulated_cell import open_simulated_cell
from foldline.cloth.simulation import laid_flat
from foldline.core.seeds import make_rng
from foldline.render.blender import get_shared_renderer
from foldline.trials.video import OVERHEAD_CAMERA
from tests.process_helpers import BIN_DIRECTORY, WorkspaceShell, kill_process_tree, wait_until

PHOTO_NAME = "<b>my & shirt.png"
_CHROMIUM_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
_TIMEOUT_MS = 60_000
_DROP_SCRIPT = """([name, content]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([Uint8Array.from(atob(content), (character) => character.charCodeAt(0))], name));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


class PageServer:
    """This class runs a `foldline ui` process, which keeps its port across restarts."""

    def __init__(self, workspace):
        self.workspace = workspace
        self.lab = WorkspaceShell(workspace, os.environ)
        self.process = None
        self.port = 0

    def start(self):
        log_path = self.workspace.parent / "server.log"
        with log_path.open("w") as log:
            self.process = self.lab.start("foldline", "ui", "--port", self.port, log=log)
        wait_until(lambda: "Open " in log_path.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, log_path.read_text()
        self.url = log_path.read_text().partition("Open ")[2].split()[0]
        self.port = int(self.url.rstrip("/").rpartition(":")[2])

    def stop(self):
        kill_process_tree(self.process)
        self.process = None


class PageDriver:
    """This class performs the user's actions on the page. A point is a keypoint's name or a pixel of the photo."""

    def __init__(self, page, photo_path, keypoints_px):
        self.page = page
        self.photo_path = photo_path
        self.keypoints_px = keypoints_px
        self.status = page.locator("#status")

    def wait_until_idle(self):
        expect(self.page.locator("body")).to_have_attribute("aria-busy", "false")

    def click_button(self, name, wait=True):
        self.page.get_by_role("button", name=name, exact=True).click()
        if wait:
            self.wait_until_idle()

    def drop_file(self, path):
        self.page.evaluate(_DROP_SCRIPT, [path.name, base64.b64encode(path.read_bytes()).decode()])
        self.wait_until_idle()

    def open_photo(self):
        self.drop_file(self.photo_path)
        expect(self.page.locator("#photo-name")).to_have_text(PHOTO_NAME)

    def get_pixel(self, point):
        return self.keypoints_px[point] if isinstance(point, str) else np.asarray(point)

    def _get_image_frame(self):
        box = self.page.locator("#photo-image").bounding_box()
        return np.array([box["x"], box["y"]]), box["width"] / OVERHEAD_CAMERA.size_px[0]

    def get_screen_position(self, point):
        origin, scale = self._get_image_frame()
        return (origin + (self.get_pixel(point) + 0.5) * scale).tolist()

    def click_points(self, *points):
        """Click each of `points` without waiting for the server in between, and then wait until the page is idle."""
        for position in [self.get_screen_position(point) for point in points]:
            self.page.mouse.click(*position)
        self.wait_until_idle()

    def drag_point(self, start, end, wait=True):
        self.page.mouse.move(*self.get_screen_position(start))
        self.page.mouse.down()
        self.page.mouse.move(*self.get_screen_position(end), steps=3)
        self.page.mouse.up()
        if wait:
            self.wait_until_idle()

    def get_marker_pixels(self, selector=".marker"):
        """Return the centres of the markers that match `selector`, in pixels of the photo."""
        origin, scale = self._get_image_frame()
        boxes = [circle.bounding_box() for circle in self.page.locator(f"{selector} circle").all()]
        centres = np.reshape([(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2) for box in boxes], (-1, 2))
        return (centres - origin) / scale - 0.5

    def get_step_texts(self):
        return [moves.split("\n") for moves in self.page.locator("#steps .moves").all_inner_texts()]

    def save_plan(self, name=None):
        if name is not None:
            self.page.fill("#plan-name", name)
        self.click_button("Save")

    def open_saved_plan(self, name, wait=True):
        self.page.locator("#plans .link", has_text=name).click()
        if wait:
            self.wait_until_idle()

    def answer_dialog(self, button_name):
        self.page.locator("dialog").get_by_role("button", name=button_name).click()
        self.wait_until_idle()

    def reload_page(self):
        self.page.reload()
        self.wait_until_idle()


@pytest.fixture(scope="session")
def chromium_path():
    path = shutil.which("chromium") or shutil.which("google-chrome")
    if path is None:
        pytest.skip("Chromium is not on the PATH")
    return path


@pytest.fixture(scope="module")
def browser(chromium_path):
    with sync_playwright() as playwright:
        expect.set_options(timeout=_TIMEOUT_MS)
        yield playwright.chromium.launch(executable_path=chromium_path, args=_CHROMIUM_ARGUMENTS)


@pytest.fixture(scope="session")
def shirt_photo(tmp_path_factory, station, shirt):
    """Return the path of a rendered flat shirt, and the pixels just inside its keypoints."""
    path = tmp_path_factory.mktemp("photo") / PHOTO_NAME
    vertices_m = laid_flat(shirt)
    with open_simulated_cell(station, shirt, make_rng("page"), vertices_m) as (_, world):
        get_shared_renderer().load_scene(world.build_scene(world.take_snapshot()))
    Image.fromarray(get_shared_renderer().render_image(OVERHEAD_CAMERA, 4)).save(path)
    points_m = {name: vertices_m[shirt.keypoint(name)] * 0.94 for name in shirt.pattern.keypoints_m}
    points_m["centre"] = vertices_m.mean(0)
    pixels = {name: np.array(OVERHEAD_CAMERA.project_points(point_m)) for name, point_m in points_m.items()}
    return path, pixels | {"floor": np.array([25, 20])}


@pytest.fixture(scope="session")
def shared_page_server(tmp_path_factory):
    workspace = tmp_path_factory.mktemp("page") / "lab"
    subprocess.run([BIN_DIRECTORY / "foldline", "init", workspace], check=True, capture_output=True)
    server = PageServer(workspace)
    yield server
    if server.process is not None:
        server.stop()


@pytest.fixture
def page_server(shared_page_server):
    """Return a running server whose workspace has no plans, labels, grasps or sessions."""
    for directory in ("plans", "data/plans", "data/photos", "data/batches/simulated", "sessions"):
        shutil.rmtree(shared_page_server.workspace / directory, ignore_errors=True)
    if shared_page_server.process is None:
        shared_page_server.start()
    return shared_page_server


@pytest.fixture
def ui(browser, page_server, shirt_photo):
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        page = context.new_page()
        page.set_default_timeout(_TIMEOUT_MS)
        script_errors = []
        page.on("pageerror", lambda error: script_errors.append(error))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(page_server.url)
        driver = PageDriver(page, *shirt_photo)
        driver.wait_until_idle()
        yield driver
        assert script_errors == []
