"""Hash the code that each stage uses, so that an edit reruns exactly those stages."""

from pathlib import Path

from foldline.pipeline.code_hashes import write_code_hashes

write_code_hashes(Path("stages"), Path("build/code"))
