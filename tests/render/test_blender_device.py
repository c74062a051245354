"""Test that Blender follows the `device` setting. A mock subprocess represents one with a GPU."""

import numpy as np
import pytest
from PIL import Image

from foldline.cloth.simulation import laid_flat
from foldline.core.errors import FoldlineError, InputError
from foldline.core.geometry.camera import PinholeCamera
from foldline.core.geometry.transforms import make_look_at_pose, make_pose
from foldline.core.process.device_setting import DEVICE_VARIABLE, VISIBLE_GPUS_VARIABLE
from foldline.core.seeds import make_rng
from foldline.render import blender
from foldline.render.blender import BlenderRenderer
from foldline.render.scene import Lighting, Scene, make_box
from foldline.render.textures.garment_material import sample_garment_material

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
CAMERA = PinholeCamera.from_image_size(make_look_at_pose((0.3, -0.8, 0.9), (0, 0, 0)), 40, (64, 48))
GPU_GREY_LEVEL = 200
CPU_GREY_LEVEL = 100


class MockProcess:
    """This mock's image shows which device rendered it. On the GPU, the method `failing_method` fails."""

    def __init__(self, directory):
        self.directory = directory
        self.failing_method = None
        self.is_on_gpu = False

    def configure(self, _worker_type, variables):
        self.variables = variables
        return self

    def load_scene(self, use_gpu, **_):
        self.is_on_gpu |= use_gpu
        self.call_method("load_scene")

    def call_method(self, method_name, **_):
        if self.is_on_gpu and method_name == self.failing_method:
            raise FoldlineError("System is out of GPU memory")
        Image.new("L", (8, 8), GPU_GREY_LEVEL if self.is_on_gpu else CPU_GREY_LEVEL).save(self.directory / "image.bmp")

    def read_response(self):
        return np.array(self.is_on_gpu)

    def stop(self):
        self.is_on_gpu = False


@pytest.fixture(scope="module")
def scene(shirt):
    table = make_box(make_pose((0, 0, -1)), (9, 9, 1), (0, 0, 0))
    return Scene(laid_flat(shirt), shirt.mesh.faces, sample_garment_material(shirt, make_rng(0)), table, Lighting())


@pytest.fixture
def process(tmp_path, monkeypatch):
    mock = MockProcess(tmp_path)
    monkeypatch.setattr(blender, "BlenderProcess", mock.configure)
    monkeypatch.delenv(VISIBLE_GPUS_VARIABLE, raising=False)
    return mock


def render_scene(monkeypatch, setting, scene):
    monkeypatch.setenv(DEVICE_VARIABLE, setting)
    renderer = BlenderRenderer()
    renderer.load_scene(scene)
    return renderer.render_image(CAMERA, 1)


@pytest.mark.parametrize(
    ("setting", "visible_gpus", "expected"),
    [("auto", None, "0"), ("cuda:1", None, "1"), ("cuda:1", "4, GPU-a", "GPU-a"), ("auto", "", ""), ("cpu", "4", "")],
)
def test_blender_sees_only_the_selected_gpu(process, scene, monkeypatch, setting, visible_gpus, expected):
    if visible_gpus is not None:
        monkeypatch.setenv(VISIBLE_GPUS_VARIABLE, visible_gpus)
    image = render_scene(monkeypatch, setting, scene)
    assert process.variables == {VISIBLE_GPUS_VARIABLE: expected}
    assert image.mean() == (GPU_GREY_LEVEL if expected else CPU_GREY_LEVEL)


@pytest.mark.parametrize("failing_method", ["load_scene", "render_image"])
def test_gpu_failure_falls_back_to_cpu_only_with_auto(process, scene, monkeypatch, failing_method):
    process.failing_method = failing_method
    with pytest.warns(RuntimeWarning, match="Rendering on the CPU.*out of GPU memory"):
        assert render_scene(monkeypatch, "auto", scene).mean() == CPU_GREY_LEVEL
    with pytest.raises(FoldlineError, match="out of GPU memory"):
        render_scene(monkeypatch, "cuda", scene)


def test_real_blender_without_gpu_renders_on_cpu_unless_cuda_is_required(scene, monkeypatch):
    # CUDA ignores a list of devices from the first invalid index on.
    monkeypatch.setenv(VISIBLE_GPUS_VARIABLE, "-1")
    assert np.array_equal(render_scene(monkeypatch, "auto", scene), render_scene(monkeypatch, "cpu", scene))
    with pytest.raises(InputError, match=f"Blender does not find that GPU.*{DEVICE_VARIABLE}=cpu"):
        render_scene(monkeypatch, "cuda", scene)
