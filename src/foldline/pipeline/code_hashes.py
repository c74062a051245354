"""Compute one hash per stage, of its script and of every Foldline module that the script imports transitively."""

import ast
from pathlib import Path

import grimp

import foldline
from foldline.core.config import read_yaml
from foldline.core.io.files import compute_content_hash, find_files
from foldline.garments.entry_points import list_class_entry_points, list_plugin_source_files
from foldline.learning.registry import MODEL_NAMES, get_shipped_bundle

_GARMENT_CLASSES_PACKAGE = "foldline.garments.classes"


def write_code_hashes(stages_directory: Path, output_directory: Path) -> None:
    """Write the hash of each script in `stages_directory` to a file in `output_directory` named after its stem."""
    graph = grimp.build_graph("foldline", cache_dir=None)
    # Garment classes are discovered by listing their package, so no import statement names them.
    for module in graph.find_children(_GARMENT_CLASSES_PACKAGE):
        graph.add_import(importer=_GARMENT_CLASSES_PACKAGE, imported=module)
    plugin_paths = _find_plugin_files(stages_directory.parent / "params.yaml")
    output_directory.mkdir(parents=True, exist_ok=True)
    for script in find_files(stages_directory, "*.py"):
        imported_names = _find_imported_names(script)
        direct_imports = imported_names & graph.modules
        modules = direct_imports.union(*map(graph.find_upstream_modules, direct_imports))
        source_paths = [path for module in sorted(modules) for path in _find_module_files(module)]
        if _GARMENT_CLASSES_PACKAGE in modules:
            source_paths += plugin_paths
        if "foldline.learning.registry.get_shipped_bundle" in imported_names:
            source_paths += map(get_shipped_bundle, MODEL_NAMES)
        (output_directory / script.stem).write_text(compute_content_hash(script, *source_paths))


def _find_plugin_files(params_path: Path) -> list[Path]:
    """Return the source files of the plugin garment classes that have a section in the file at `params_path`.

    Installing a class that the workspace does not use therefore reruns no stage.
    """
    entry_points = list_class_entry_points()
    if not entry_points:
        return []
    sections = (read_yaml(params_path) or {}).get("garments") or {}
    used_entry_points = [entry_point for entry_point in entry_points if entry_point.name in sections]
    return [path for entry_point in used_entry_points for path in list_plugin_source_files(entry_point)]


def _find_imported_names(script: Path) -> set[str]:
    names = set()
    for node in ast.walk(ast.parse(script.read_bytes())):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names.add(str(node.module))
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
    return names


def _find_module_files(module: str) -> list[Path]:
    """Return the source file of `module`, and any data file with the same stem in its directory."""
    path = Path(foldline.__file__).parent.joinpath(*module.split(".")[1:])
    return [path / "__init__.py"] if path.is_dir() else sorted(path.parent.glob(f"{path.name}.*"))
