"""Compute the forward kinematics of a chain of joints that each rotate about the z axis of the previous link."""

import numpy as np


def compute_link_terms(links: np.ndarray) -> np.ndarray:
    """Return the cosine, sine and constant coefficients of each link's pose as a function of its joint angle.

    `links` holds each link's 4 x 4 pose in the previous link's frame, for a joint angle of zero.
    """
    quarter_turn = np.zeros((4, 4))
    quarter_turn[:2, :2] = (0, -1), (1, 0)
    return np.array([np.diag((1, 1, 0, 0)) @ links, quarter_turn @ links, np.diag((0, 0, 1, 1)) @ links])


def compute_chain_frames(link_terms: np.ndarray, joints_rad: np.ndarray) -> np.ndarray:
    """Return the ... x 6 x 4 x 4 link poses at ... x 6 `joints_rad`, for the result of `compute_link_terms`."""
    cosine_terms, sine_terms, constant_terms = link_terms
    angles_rad = joints_rad[..., None, None]
    frames = np.cos(angles_rad) * cosine_terms + np.sin(angles_rad) * sine_terms + constant_terms
    for joint in range(1, 6):
        frames[..., joint, :, :] = frames[..., joint - 1, :, :] @ frames[..., joint, :, :]
    return frames
