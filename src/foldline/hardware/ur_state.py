"""This module defines the shared memory of the UR arm processes, and interprets its status fields."""

import ctypes

LINK_LOST = "has gone silent, or its link is cut. Check its network cable"
# Masks of `safety_status_bits`. The first that matches applies.
_SAFETY_CAUSES = {
    0b00011100000: "is in an emergency stop. Release the button, and start the arm from its pendant",
    0b00000000100: "is in a protective stop. Find what it met, and unlock it on its pendant",
    0b00000010000: "is in a safeguard stop. Clear the guarded area, and close the guard",
    0b11100001000: "has stopped for safety. Read its pendant's log",
    0b00000000010: "is in reduced mode, in which it cannot track a path. Clear the input or plane that triggers it",
}
_ROBOT_MODE_RUNNING = 7
_MIN_SPEED_SLIDER_FRACTION = 0.995


class ArmState(ctypes.Structure):
    """This structure holds one arm's measurements and status in shared memory.

    Times are read from the driver context's clock.
    """

    _fields_ = (
        ("joints_rad", ctypes.c_double * 6),
        ("filtered_force_n", ctypes.c_double * 3),
        ("safety_bits", ctypes.c_uint),
        ("robot_mode", ctypes.c_int),
        ("speed_slider_fraction", ctypes.c_double),
        # Set once the process has connected and the other fields are valid.
        ("connected", ctypes.c_bool),
        ("last_packet_s", ctypes.c_double),
        # When the main process last polled for a fault.
        ("last_poll_s", ctypes.c_double),
        # The id of the last motion that has ended with the arm at rest.
        ("finished_motion_id", ctypes.c_int),
    )


class ArmGroup(ctypes.Structure):
    """This structure holds the halt flag and the peak speeds that the processes of both arms share."""

    _fields_ = (
        # Once it is set, both arms brake and neither moves again.
        ("halted", ctypes.c_bool),
        # Each arm's highest planned joint speed within braking distance.
        ("peak_speeds_rad_s", ctypes.c_double * 2),
    )


def get_not_ready_cause(state: ArmState) -> str | None:
    """Return the reason why an arm in `state` cannot follow a path, or None if it can.

    The text continues a sentence that begins with the arm's name.
    """
    for mask, cause in _SAFETY_CAUSES.items():
        if state.safety_bits & mask:
            return cause
    if state.robot_mode != _ROBOT_MODE_RUNNING:
        return "is not running. Power it and release its brakes on its pendant"
    if state.speed_slider_fraction < _MIN_SPEED_SLIDER_FRACTION:
        return (
            f"has its speed slider at {state.speed_slider_fraction:.0%}. Set it to 100%, and lower "
            "`limits.tool_speed_m_s` and `limits.joint_speed_rad_s` in the station file for slower motion"
        )
    return None
