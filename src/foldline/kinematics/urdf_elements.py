"""Read the values of URDF elements: numbers, origins and collision shapes. An invalid one raises ValueError."""

from io import BytesIO
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
from scipy.spatial.transform import Rotation

from foldline.core.geometry.transforms import make_pose, transform_points
from foldline.core.io.files import read_limited_bytes

_MAX_MESH_BYTES = 20_000_000
_MESH_SUFFIXES = (".stl", ".obj")
_MAX_SHAPE_EXTENT_M = 3.0
# A tessellated cylinder or sphere lies inside the exact one, by less than this factor.
_TESSELLATION_FACTOR = 1.01


def get_child(element: Element, tag: str) -> Element:
    """Return the child `tag` of `element`, which is required."""
    child = element.find(tag)
    if child is None:
        raise ValueError(f"<{element.tag}> has no <{tag}>. Add one")
    return child


def get_attribute(element: Element, name: str) -> str:
    """Return the attribute `name` of `element`, which is required."""
    if name not in element.attrib:
        raise ValueError(f"<{element.tag}> has no attribute '{name}'. Add it")
    return element.attrib[name]


def read_numbers(element: Element, name: str, count: int, default: str | None = None) -> np.ndarray:
    """Return the `count` numbers in the attribute `name` of `element`. Without a `default`, it is required."""
    text = get_attribute(element, name) if default is None else element.get(name, default)
    try:
        numbers = np.array(text.split(), float)
    except ValueError:
        numbers = np.empty(0)
    if len(numbers) != count or not np.isfinite(numbers).all():
        expected = "one number" if count == 1 else f"{count} numbers, separated by spaces"
        raise ValueError(f"'{name}' of <{element.tag}> is '{text[:60]}'. Give {expected}, with a decimal point")
    return numbers


def read_origin(element: Element) -> np.ndarray:
    """Return the pose in the <origin> of `element`, which defaults to the identity."""
    origin = element.find("origin")
    if origin is None:
        return np.eye(4)
    rotation = Rotation.from_euler("xyz", read_numbers(origin, "rpy", 3, "0 0 0")).as_matrix()
    return make_pose(read_numbers(origin, "xyz", 3, "0 0 0"), rotation)


def read_collision_triangles_m(collision: Element, directory: Path) -> np.ndarray:
    """Return n x 3 x 3 triangles in the link's frame that enclose `collision`, of a URDF file in `directory`."""
    shape = next(iter(get_child(collision, "geometry")), None)
    if shape is None:
        raise ValueError("<geometry> is empty. Add a <box>, <cylinder>, <sphere> or <mesh>")
    triangles_m = transform_points(read_origin(collision), _read_shape_triangles_m(shape, directory))
    extent_m = np.abs(triangles_m).max()
    if not extent_m <= _MAX_SHAPE_EXTENT_M:
        raise ValueError(
            f"<{shape.tag}> extends {extent_m:g} m from its link, and the limit is {_MAX_SHAPE_EXTENT_M:g} m. "
            "Give lengths in metres, or a mesh's 'scale'"
        )
    return triangles_m


def _read_shape_triangles_m(shape: Element, directory: Path) -> np.ndarray:
    from trimesh import creation

    match shape.tag:
        case "box":
            return creation.box().triangles * _read_lengths_m(shape, "size", 3)
        case "cylinder":
            radius_m = _TESSELLATION_FACTOR * _read_lengths_m(shape, "radius")[0]
            return creation.cylinder(1, 1).triangles * (radius_m, radius_m, _read_lengths_m(shape, "length")[0])
        case "sphere":
            return creation.icosphere().triangles * _TESSELLATION_FACTOR * _read_lengths_m(shape, "radius")
        case "mesh":
            path = _resolve_mesh_path(get_attribute(shape, "filename"), directory)
            return _read_mesh_triangles(path) * read_numbers(shape, "scale", 3, "1 1 1")
    raise ValueError(f"<{shape.tag}> is not a supported shape. Use a <box>, <cylinder>, <sphere> or <mesh>")


def _read_lengths_m(shape: Element, name: str, count: int = 1) -> np.ndarray:
    lengths_m = read_numbers(shape, name, count)
    if lengths_m.min() <= 0:
        raise ValueError(f"'{name}' of <{shape.tag}> is '{shape.get(name)}'. Give a length above 0")
    return lengths_m


def _resolve_mesh_path(filename: str, directory: Path) -> Path:
    """Return the file that `filename` names. A ROS package is `directory`, one of its parents, or a child of those."""
    if not filename.startswith("package://"):
        return directory / filename.removeprefix("file://")
    package_path = Path(filename.removeprefix("package://"))
    parents = [directory.resolve(), *directory.resolve().parents]
    # The second group finds a package whose directory was renamed.
    candidates = [parent / package_path for parent in parents]
    candidates += [parent.joinpath(*package_path.parts[1:]) for parent in parents]
    for path in candidates:
        if path.is_file():
            return path
    raise ValueError(f"the mesh {filename} is missing. Put its package's directory beside the URDF file")


def _read_mesh_triangles(path: Path) -> np.ndarray:
    import trimesh

    suffix = path.suffix.lower()
    if suffix not in _MESH_SUFFIXES:
        raise ValueError(f"the mesh {path.name} is not an STL or OBJ file. Convert it")
    content = read_limited_bytes(path, _MAX_MESH_BYTES)
    message = f"the mesh {path.name} has no readable triangles. Export it again"
    try:
        triangles = trimesh.load_mesh(BytesIO(content), suffix[1:], process=False, skip_materials=True).triangles
    except Exception as error:
        # trimesh's parsers raise many types of exception for a damaged file.
        raise ValueError(message) from error
    if not len(triangles):
        raise ValueError(message)
    return triangles
