"""This package implements GelSight sensing: marker tracking, height maps, calibration and grasp classification."""
