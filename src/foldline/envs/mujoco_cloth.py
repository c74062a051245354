"""Build MuJoCo's flex model of a garment's mesh, as a speed baseline."""

import mujoco
import numpy as np

from foldline.cloth.constraints import build_constraints
from foldline.garments.garment import Garment

# This is below half the gap between a flat garment's layers, so that they do not start in contact.
_FLEX_RADIUS_M = 0.0005


def build_flex_model(garment: Garment, vertices_m: np.ndarray, pinned_vertex: int) -> mujoco.MjModel:
    """Return a model of `garment` at `vertices_m` above a floor, with the vertex index `pinned_vertex` fixed.

    Edges are equality constraints, self-collision is on, and there is no bending stiffness. The time step is MuJoCo's
    default. Its conjugate gradient solver is used, because the default one factorises a matrix of all vertices.
    """
    area_m2 = build_constraints(garment.mesh, garment.fabric.seam_spring).area_m2
    points = " ".join(f"{coordinate_m:.6f}" for coordinate_m in vertices_m.ravel())
    elements = " ".join(map(str, garment.mesh.faces.ravel()))
    return mujoco.MjModel.from_xml_string(f"""
        <mujoco>
          <size memory="1G"/>
          <option solver="CG" tolerance="1e-6"/>
          <worldbody>
            <geom type="plane" size="0 0 1"/>
            <flexcomp name="garment" type="direct" dim="2" point="{points}" element="{elements}"
                      radius="{_FLEX_RADIUS_M}" mass="{garment.fabric.density_kg_m2 * area_m2}">
              <edge equality="true"/>
              <contact selfcollide="auto"/>
              <pin id="{pinned_vertex}"/>
            </flexcomp>
          </worldbody>
        </mujoco>
    """)
