"""This package contains the training loop, model bundles and the champion registry."""
