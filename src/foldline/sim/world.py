"""Implement the simulated cell's ground-truth state, and devices that expose only what physical devices can measure."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from foldline.cell.devices import Devices, RGBDFrame
from foldline.cell.station_config import Station
from foldline.cell.tool_poses import get_home_pose, solve_standard_ik
from foldline.cloth.colliders import Collider
from foldline.cloth.handling import crumple_cloth, sample_flat_vertices
from foldline.cloth.simulation import FRAME_S
from foldline.cloth.solver import Cloth
from foldline.core.gripper import SIDES, Side
from foldline.garments.garment import Garment
from foldline.kinematics import ur
from foldline.kinematics.paths import Trajectory
from foldline.render.scene import Scene
from foldline.render.textures.garment_material import sample_garment_material
from foldline.sim.camera import SimulatedCamera
from foldline.sim.force_sensor import ForceSensor
from foldline.sim.gripper import SimulatedGripper
from foldline.sim.scene_geometry import WorldSnapshot
from foldline.sim.station_shift import StationShift
from foldline.sim.variation import CellVariation, sample_cell_variation

SNAPSHOT_INTERVAL_S = 0.2
# The cloth is at rest if no vertex coordinate changes by this much between two snapshots.
_REST_THRESHOLD_M = 0.0005
_FRAMES_PER_SNAPSHOT = round(SNAPSHOT_INTERVAL_S / FRAME_S)
# A Kinect's frame is this old when it arrives. Its driver waits for the longest latency, so that no frame predates it.
CAMERA_LATENCY_RANGE_S = (0.068, 0.2)


class SimulatedArm:
    """This class implements the `Arm` interface without tracking error, starting at `joints_rad`.

    Its force readings have the errors of `force_sensor`, or none if that is None.
    """

    def __init__(self, joints_rad: np.ndarray, force_sensor: ForceSensor | None = None) -> None:
        self._force_sensor = force_sensor
        self.load_n = np.zeros(3)
        # The joint angles of the remaining frames of the trajectory.
        self._pending_rad: deque[np.ndarray] = deque()
        self.set_joints(joints_rad)

    def joints_rad(self) -> np.ndarray:
        """Return a copy of the six joint angles."""
        return self._joints_rad.copy()

    def force_n(self) -> np.ndarray:
        """Return the measured external force vector on the tool."""
        if self._force_sensor is None:
            return self.load_n
        return self.load_n + self._force_sensor.sample_filtered_error_n(self._joints_rad)

    def set_joints(self, joints_rad: np.ndarray) -> None:
        """Set the joint angles to `joints_rad` immediately."""
        self._joints_rad = joints_rad
        self.is_pose_stale = True

    def follow(self, trajectory: Trajectory) -> None:
        """Queue one sample of `trajectory` for each simulation frame."""
        frame_count = max(np.ceil(trajectory.times_s[-1] / FRAME_S), 1)
        times_s = (np.arange(frame_count) + 1) * FRAME_S
        self._pending_rad = deque(trajectory.interpolate_joints_rad(times_s))

    def moving(self) -> bool:
        """Return whether a trajectory is in progress."""
        return bool(self._pending_rad)

    def stop(self) -> None:
        """Cancel the current trajectory."""
        self._pending_rad.clear()

    def advance_frame(self) -> None:
        """Advance along the current trajectory by one simulation frame."""
        if self._pending_rad:
            self.set_joints(self._pending_rad.popleft())


class World:
    """A world simulates `garment` in `station`, and implements the `Clock` and `Camera` interfaces.

    The garment starts with the n x 3 vertices `start_m`, or crumpled on the table if that is None. `rng` samples the
    garment's material, the crumpling, the sensor noise and, unless it is given, the cell's `variation`.
    """

    def __init__(
        self,
        station: Station,
        garment: Garment,
        rng: np.random.Generator,
        start_m: np.ndarray | None = None,
        variation: CellVariation | None = None,
    ) -> None:
        # Spawned generators do not depend on how many numbers the crumpling draws.
        variation_rng, camera_rng, force_rng, self._latency_rng = rng.spawn(4)
        self.station = station
        self.variation = variation or sample_cell_variation(station, variation_rng)
        if station.shift_seed is not None:
            shift = StationShift.from_seed(station.shift_seed)
            self.variation = shift.shift_variation(self.variation)
            garment = replace(garment, fabric=shift.shift_fabric(garment.fabric))
        self.material = sample_garment_material(garment, rng)
        self.cloth = Cloth(garment, sample_flat_vertices(garment, rng) if start_m is None else start_m)
        if start_m is None:
            crumple_cloth(self.cloth, rng)
        self._fixture_colliders = [Collider.from_capsule(*capsule) for capsule in station.fixtures]
        self.arms = {side: _create_arm(station, side, force_rng) for side in SIDES}
        self._ground_truth_arms = self.variation.station.arms
        self._tool_poses = {side: self._compute_tool_pose(side) for side in SIDES}
        jaws = self.variation.station.jaws
        self.grippers = {
            side: SimulatedGripper(jaws, self.variation.optics[side], self.cloth, self._tool_poses[side], rng)
            for side in SIDES
        }
        self.camera = SimulatedCamera(station, self.variation.camera, camera_rng)
        self._frame_count = 0
        self._frame_listeners: list[Callable[[int], None]] = []
        self._is_cloth_at_rest = False
        self.state_history = [self.take_snapshot()]

    @property
    def grasped_vertices(self) -> list[np.ndarray]:
        """Return the attached vertex indices of each gripper that holds cloth."""
        return [gripper.attachment.vertices for gripper in self.grippers.values() if gripper.attachment is not None]

    @property
    def frame_count(self) -> int:
        """Return the number of frames that have been simulated."""
        return self._frame_count

    @contextmanager
    def report_frames(self, listener: Callable[[int], None]) -> Iterator[None]:
        """Return a context manager within which `listener` is called with each frame's index, before that frame."""
        self._frame_listeners.append(listener)
        try:
            yield
        finally:
            self._frame_listeners.remove(listener)

    def get_devices(self) -> Devices:
        """Return the simulated devices, from which a `Cell` can be constructed."""
        tactile_sensors = self.grippers if self.station.gels else {}
        return Devices(clock=self, arms=self.arms, grippers=self.grippers, tactile_sensors=tactile_sensors, camera=self)

    def get_time_s(self) -> float:
        """Return the simulated time."""
        return self._frame_count * FRAME_S

    def sleep(self, duration_s: float) -> None:
        """Advance the simulation by `duration_s`, rounded to whole frames."""
        for _ in range(round(duration_s / FRAME_S)):
            for listener in self._frame_listeners:
                listener(self._frame_count)
            colliders = [*self._fixture_colliders, *self._advance_arms()]
            # Cloth at rest is not simulated until a collider approaches it.
            if not (self._is_cloth_at_rest and not self.cloth.attachments and self.cloth.is_clear_of(colliders)):
                self.cloth.step(colliders)
                self._is_cloth_at_rest = False
            self._frame_count += 1
            if self._frame_count % _FRAMES_PER_SNAPSHOT == 0:
                self._record_snapshot()

    def take_snapshot(self) -> WorldSnapshot:
        """Return a snapshot of the current time, cloth vertices, joint angles and gripper openings."""
        joints_rad = {side: arm.joints_rad() for side, arm in self.arms.items()}
        opening_m = {side: gripper.opening_m for side, gripper in self.grippers.items()}
        return WorldSnapshot(self.get_time_s(), self.cloth.vertices_m.astype(np.float32), joints_rad, opening_m)

    def build_scene(self, snapshot: WorldSnapshot) -> Scene:
        """Return the renderable scene of `snapshot`."""
        return self.variation.build_scene(snapshot, self.cloth.garment.mesh.faces, self.material)

    def capture(self, colour: bool) -> RGBDFrame:
        """Wait for the camera, and return a depth frame, which includes an RGB image if `colour` is set.

        The frame shows the scene after the call began, and one latency before it returns.
        """
        end_s = self.get_time_s() + CAMERA_LATENCY_RANGE_S[1]
        self.sleep(CAMERA_LATENCY_RANGE_S[1] - self._latency_rng.uniform(*CAMERA_LATENCY_RANGE_S))
        snapshot = self.take_snapshot()
        self.sleep(end_s - self.get_time_s())
        return self.camera.capture(self.build_scene(snapshot), colour)

    def _compute_tool_pose(self, side: Side) -> np.ndarray:
        """Return the ground-truth world pose of the tool on `side`."""
        return self._ground_truth_arms[side].compute_tool_pose(self.arms[side].joints_rad())

    def _advance_arms(self) -> list[Collider]:
        """Advance both arms and grippers by one frame, and return the grippers' colliders."""
        colliders = []
        for side, arm in self.arms.items():
            arm.advance_frame()
            if arm.is_pose_stale:
                self._tool_poses[side] = self._compute_tool_pose(side)
                arm.is_pose_stale = False
            arm.load_n = self.grippers[side].load_n
            colliders += self.grippers[side].advance_frame(self._tool_poses[side])
        return colliders

    def _record_snapshot(self) -> None:
        self.state_history.append(self.take_snapshot())
        max_change_m = np.abs(self.state_history[-1].vertices_m - self.state_history[-2].vertices_m).max()
        self._is_cloth_at_rest = max_change_m < _REST_THRESHOLD_M and not self.cloth.attachments


def _create_arm(station: Station, side: Side, rng: np.random.Generator) -> SimulatedArm:
    """Return the arm on `side` of `station` at its home pose. `rng` samples the bias and noise of its force."""
    # An arm without a force sensor has the errors of a UR5.
    force_model: ur.Model = "ur5e" if station.has_force_sensor(side) else "ur5"
    force_sensor = ForceSensor(force_model, rng, bias_phases_rad=rng.uniform(0, 2 * np.pi, 3))
    return SimulatedArm(solve_standard_ik(station, side, get_home_pose(station, side)), force_sensor)
