"""This package defines garments: sewing patterns, meshes, canonical coordinates and regions."""
