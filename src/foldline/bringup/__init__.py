"""This package opens, calibrates and diagnoses the simulated, emulated or physical cell of a station."""
