"""This package calibrates a real station, and stores the results."""
