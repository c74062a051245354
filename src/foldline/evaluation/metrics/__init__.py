"""This package contains the metrics of each model, of the cloth solver, and of trials."""
