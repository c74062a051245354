"""This package contains poses, cameras, image crops and geometric primitives.

The module `transforms` states the conventions.
"""
