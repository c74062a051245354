"""This package converts a demonstration video, or clicks on a photo, to a plan."""
