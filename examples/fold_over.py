"""An example policy. In this directory, run `foldline fold --policy fold_over:FoldOver`."""

import numpy as np

from foldline.policies.custom import Policy


class FoldOver(Policy):
    """This policy grasps the garment near its right edge, and lays that part on its centre."""

    strategy = "right_over_centre"

    def run(self) -> str | None:
        observation = self.observe_garment()
        self.report_state("picking", "the right edge", observation)
        if not len(observation.points_m):
            return "the camera detects no garment"
        points_m = observation.points_m[observation.points_m[:, 0].argsort()]
        pick_m = points_m[int(0.95 * len(points_m))]
        place_m = points_m.mean(axis=0)
        self.grasp_from_table({"right": pick_m})

        self.report_state("placing", "the centre")
        waypoints = np.array([self.cell.get_tool_pose("right")] * 2)
        waypoints[0, :3, 3] = (pick_m + place_m) / 2 + (0, 0, 0.15)
        waypoints[1, :3, 3] = np.add(place_m, (0, 0, 0.06))
        self.cell.move_tools({"right": list(waypoints)}, speed_m_s=0.25)
        self.release_and_move_home()
        return None
