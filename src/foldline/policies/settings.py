"""This module defines the policy settings that users can change in `params.yaml`."""

from typing import Annotated

from pydantic import Field

from foldline.core.config import Fraction, NonNegative, Positive, Settings


class PolicySettings(Settings):
    """These settings define a policy's thresholds and durations. Tabletop policies use only the tension thresholds."""

    # Selects the paper's baseline policy: independent views, any grasp pair, and no grasp verification.
    plain: Annotated[bool, Field(strict=True)] = False
    # Forbids laying the garment down before the final fold.
    in_air: Annotated[bool, Field(strict=True)] = False
    # The minimum calibrated probability that a side grasp is good and on target.
    confidence_threshold: Fraction = 0.23
    # The minimum keypoint probability of a pick from the table, and of the baseline's side grasps.
    keypoint_threshold: Fraction = 0.5
    # The minimum probability at which the fabric in a gripper counts as a keypoint.
    hold_threshold: Fraction = 0.14
    # The largest error of the taut garment's far corners at which a pair is accepted.
    pair_tolerance_m: Annotated[Positive, Field(le=1)] = 0.048
    # The minimum predicted probability of a good grasp, for a reset and for the baseline.
    affordance_threshold: Fraction = 0.3
    # The tactile shear at which the garment counts as taut.
    tension_shear_px: Annotated[Positive, Field(le=20)] = 1.5
    # The force at which the garment counts as taut, without tactile sensors.
    tension_force_n: Annotated[Positive, Field(le=50)] = 3.0
    # The wait after each rotation.
    settle_s: Annotated[NonNegative, Field(le=30)] = 0.5
    # The minimum time from choosing a side grasp to approaching it.
    steady_s: Annotated[NonNegative, Field(le=30)] = 1.0
    # The robot time after which the garment may be laid on the table to be regrasped.
    air_time_limit_s: Annotated[NonNegative, Field(le=3600)] = 45.0
    # The robot time after which the policy starts no further pick or search.
    time_limit_s: Annotated[Positive, Field(le=3600)] = 240.0
