"""These workers are the only code that imports Blender. They run in subprocesses that cannot import Foldline."""
