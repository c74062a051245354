"""This package contains the affordance model, which predicts where a hanging garment can be grasped from the side."""
