"""This package contains the simulated cell."""
