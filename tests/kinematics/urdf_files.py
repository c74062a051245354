"""This module writes URDF files for tests, from Denavit-Hartenberg parameters that Universal Robots publishes."""

import numpy as np

UR5E_A_M = (0, -0.425, -0.3922, 0, 0, 0)
UR5E_D_M = (0.1625, 0, 0, 0.1333, 0.0997, 0.0996)
UR_ALPHA_RAD = (np.pi / 2, 0, 0, np.pi / 2, -np.pi / 2, 0)
# The origin and shape of the collision geometry of each link, starting with the base.
_SHAPES = (
    ('xyz="0 0 0.04"', '<box size="0.12 0.1 0.08"/>'),
    ('xyz="0 0 0.1625"', '<sphere radius="0.055"/>'),
    ('xyz="-0.2125 0 0.138" rpy="0 1.5707963 0"', '<cylinder radius="0.045" length="0.425"/>'),
    ('xyz="-0.196 0 0.007" rpy="0 1.5707963 0"', '<cylinder radius="0.035" length="0.392"/>'),
    ('xyz="0 0 0.13"', '<sphere radius="0.04"/>'),
    ('xyz="0 0 0.1"', '<sphere radius="0.04"/>'),
    ('xyz="0 0 0.08"', '<cylinder radius="0.03" length="0.039"/>'),
)


def make_ur5e_urdf():
    """Return a URDF document of a UR5e with simplified shapes, whose root link is the controller's base frame."""
    lines = ['<?xml version="1.0"?>', '<robot name="lab-arm">', '  <link name="tool0"/>']
    for index, (origin, shape) in enumerate(_SHAPES):
        collision = f"<collision><origin {origin}/><geometry>{shape}</geometry></collision>"
        lines.append(f'  <link name="link{index}">{collision}</link>')
    rows = zip(UR5E_A_M, UR5E_D_M, UR_ALPHA_RAD, strict=True)
    origins = ["", *(f'<origin xyz="{a_m} 0 {d_m}" rpy="{alpha_rad} 0 0"/>' for a_m, d_m, alpha_rad in rows)]
    for index, origin in enumerate(origins[:6]):
        limit_rad = 2.9 if index == 2 else 6.28
        lines += [
            f'  <joint name="joint{index + 1}" type="revolute">',
            f'    <parent link="link{index}"/><child link="link{index + 1}"/>{origin}<axis xyz="0 0 1"/>',
            f'    <limit lower="{-limit_rad}" upper="{limit_rad}" effort="150" velocity="{3 + index / 10}"/>',
            "  </joint>",
        ]
    lines.append(f'  <joint name="mount" type="fixed"><parent link="link6"/><child link="tool0"/>{origins[6]}</joint>')
    return "\n".join([*lines, "</robot>\n"])


def write_urdf(directory, replacements=None):
    """Write `make_ur5e_urdf` to arm.urdf in `directory`, with the first of each key of `replacements` replaced."""
    text = make_ur5e_urdf()
    for old, new in (replacements or {}).items():
        assert old in text
        text = text.replace(old, new, 1)
    path = directory / "arm.urdf"
    path.write_text(text)
    return path
