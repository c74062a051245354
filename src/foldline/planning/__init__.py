"""This package contains the plan format, and the geometric model that predicts the result of its steps."""
