"""This package contains drivers of real devices.

No physical device has run them: they are tested against `foldline.sim.emulators`.
"""
