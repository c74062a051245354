"""This package contains code that every layer uses: errors, settings, seeds, geometry, file formats and processes."""
