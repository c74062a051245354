"""This package renders colour images with Blender, and depth and labels by ray casting."""
