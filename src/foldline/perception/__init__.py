"""This package estimates a garment's pose, flatness and grasp candidates from camera observations."""
