"""This package contains the model that maps garment pixels to the canonical garment."""
