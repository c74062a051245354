"""These helpers build meshes for the cloth tests."""

from foldline.garments.meshing import Mesh
from foldline.garments.pattern import FRONT


def extract_front_mesh(garment):
    """Return the mesh of `garment` with only its front faces."""
    mesh = garment.mesh
    is_front = mesh.face_side == FRONT
    return Mesh(mesh.flat_m, mesh.faces[is_front], mesh.face_side[is_front], mesh.torso)
