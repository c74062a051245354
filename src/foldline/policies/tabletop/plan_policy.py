"""This module implements the policy that executes a plan on the table."""

import numpy as np

from foldline.cell.cell import Cell
from foldline.descriptors.template_fit import TemplateFit
from foldline.perception.flatness import is_garment_flat
from foldline.perception.models import PolicyModels
from foldline.perception.table_view import TableView, table_from_overhead
from foldline.planning.fold_model import FoldModel
from foldline.planning.plan import Plan
from foldline.policies.settings import PolicySettings
from foldline.policies.tabletop.base import TABLETOP_TUNING, TabletopPolicy
from foldline.skills.flatten import drag_edge_to_centre, pull_corners, pull_sleeves


class PlanPolicy(TabletopPolicy):
    """This policy flattens the garment if `plan.smooth` is set, and then locates and executes the steps of `plan`."""

    strategy = "plan"

    def __init__(self, cell: Cell, models: PolicyModels, settings: PolicySettings, plan: Plan) -> None:
        super().__init__(cell, models, settings)
        self._plan = plan

    def _execute_task(self) -> None:
        view = self._observe_table()
        view.photo.check_class(is_flat=not self._plan.smooth)
        if self._plan.smooth:
            view = self._flatten_garment(view)
        model = self._locate_plan(view)
        if model.steps and self._requires_reorientation(model.steps[0]):
            view = self._reorient_garment(view, model.steps[0][0])
            model = self._locate_plan(view)
        for step_number in range(1, len(model.steps) + 1):
            if step_number > 1:
                view = self._observe_table(model.fabric)
                if len(view.fabric_m):
                    model = model.align_with_points(view.fabric_m)
            model = self._execute_step(view, model, f"step {step_number}")

    def _flatten_garment(self, view: TableView) -> TableView:
        """Flatten the garment in `view`, and return the last table view."""
        for _ in range(TABLETOP_TUNING.max_flattening_rounds):
            if is_garment_flat(view):
                break
            self._report_state("smoothing", "the garment is not spread out")
            pull_corners(self._manipulator, view, self._settings, self._report_grasp)
            view = self._observe_table()
        if self._plan.garment == "shirt":
            self._report_state("smoothing", "the sleeves come last")
            pull_sleeves(self._manipulator, view, self._settings, self._report_grasp)
            view = self._observe_table()
        return view

    def _requires_reorientation(self, action_m: np.ndarray) -> bool:
        return len(action_m[0]) == 2 and self._compute_action_cost(action_m) > TABLETOP_TUNING.max_action_cost

    def _reorient_garment(self, view: TableView, picks_m: np.ndarray) -> TableView:
        """Move the edge between `picks_m` of the garment in `view` into both arms' reach. Return a new table view."""
        self._report_state("turning", "two arms cannot share the first step as the garment lies")
        drag_edge_to_centre(self._manipulator, view, picks_m, self._report_grasp)
        pull_corners(self._manipulator, self._observe_table(), self._settings, self._report_grasp, off_centre=False)
        return self._observe_table()

    def _locate_plan(self, view: TableView) -> FoldModel:
        """Return the plan's fold model on the garment in `view`, in table coordinates.

        Among the garment's symmetric template fits, the one with the lowest execution cost is used.
        """
        layouts = TemplateFit.from_photo(view.photo).get_symmetric_fits()
        models = (FoldModel.from_plan(self._plan, layout).map_points(table_from_overhead) for layout in layouts)
        return min(models, key=self._compute_plan_cost)

    def _compute_plan_cost(self, model: FoldModel) -> float:
        return sum(self._compute_action_cost(action_m) for action_m in model.compute_actions())

    def _observe_table(self, expected_m: np.ndarray | None = None) -> TableView:
        view = TableView.from_observation(
            self._observe_garment(), self._models.descriptors, self._plan.garment, expected_m
        )
        if expected_m is None:
            TemplateFit.check_photo(view.photo)
        return view
