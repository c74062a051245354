"""Test the commands in the manual, exactly as printed. All are parsed, and those that take only seconds are run."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from PIL import Image
from typer.main import get_command
from typer.testing import CliRunner

from foldline.cli.main import app
from foldline.learning.registry import get_shipped_bundle
from foldline.workspace.template import create_workspace
from tests.helpers import ROOT

PAGES = {path.name: path.read_text("utf-8") for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
FAST_COMMAND_PATTERN = re.compile(
    r"foldline (locate|match|touch|init|models list|dataset kinect|calibrate (board|gel rest)|imitate .* --image)"
)
# The real recording that is used for each input file name in the manual.
INPUT_SOURCES = {
    "shirt.jpg": "hanging/shirt1/02_color.jpg",
    "a.jpg": "hanging/shirt1/02_color.jpg",
    "b.jpg": "flat/05a5ad6f.jpg",
    "table.jpg": "flat/05a5ad6f.jpg",
    "gel.avi": "gelsight/mini_markers/mini_example.avi",
    "recording.mkv": "kinect/recording.mkv",
}
TACTILE_VIDEO_SIZE_PX = (320, 240)


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.MULTILINE | re.DOTALL)


def find_command_lines(page):
    blocks = find_code_blocks(page, "sh")
    return [line for block in blocks for line in re.findall(r"^foldline [^#&\n]*", block, re.MULTILINE)]


def find_fast_command_lines(page):
    return [line for line in find_command_lines(page) if FAST_COMMAND_PATTERN.match(line)]


def find_heading_anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def resolve_command(line):
    """Return the subcommand that `line` invokes, and its remaining arguments."""
    command = get_command(app)
    arguments = shlex.split(line)[1:]
    while hasattr(command, "commands") and arguments and not arguments[0].startswith("-"):
        command = command.commands[arguments.pop(0)]
    return command, arguments


def expand_arguments(line):
    """Return the arguments of `line`, with wildcards expanded in the working directory."""
    arguments = []
    for argument in shlex.split(line)[1:]:
        if "*" in argument:
            arguments += [str(path) for path in Path().glob(argument)]
        else:
            arguments.append(argument)
    return arguments


@pytest.fixture
def example_workspace(real_data, tmp_path, monkeypatch):
    """Change into a workspace that has every input file of the manual's examples."""
    workspace = tmp_path / "workspace"
    create_workspace(workspace, "quick")
    monkeypatch.chdir(workspace)
    for name, source in INPUT_SOURCES.items():
        shutil.copyfile(real_data / source, name)
    press_directory = real_data / "gelsight/ball_presses"
    for path in (*press_directory.glob("sample_*"), press_directory / "ref.jpg"):
        name = "rest.jpg" if path.stem == "ref" else f"press-{path.name}"
        # The calibration applies to the video only if both have the same size.
        Image.open(path).resize(TACTILE_VIDEO_SIZE_PX).save(name)
    shutil.copyfile(get_shipped_bundle("plans") / "sleeves-fold.json", "plan.json")
    shutil.copytree(get_shipped_bundle("descriptors"), "models/adapted/descriptors")
    Path("points.csv").write_text("image,x,y\nshirt.jpg,362,110\n")


@pytest.mark.parametrize("page", PAGES)
def test_documented_commands_parse(page):
    for command, arguments in map(resolve_command, find_command_lines(page)):
        command.make_context(command.name, arguments)
    inline_commands = re.findall(r"`(foldline [a-z][^`]*)`", PAGES[page])
    for command, arguments in map(resolve_command, inline_commands):
        valid_flags = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
        documented_flags = {argument for argument in arguments if argument.startswith("--")}
        assert documented_flags <= valid_flags | {"--help"}


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_resolve(page):
    page_path = ROOT / page if page == "README.md" else ROOT / "docs" / page
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target_path = page_path.parent / target if target else page_path
        assert target_path.exists()
        if anchor:
            assert anchor in find_heading_anchors(target_path)


@pytest.mark.parametrize("page", [page for page in PAGES if find_fast_command_lines(page)])
def test_fast_commands_succeed_in_documented_order(example_workspace, page):
    for line in find_fast_command_lines(page):
        arguments = expand_arguments(line)
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, line
        if "--json" in arguments:
            assert json.loads(result.stdout)
        else:
            assert result.stdout.strip()
        if "--out" in arguments:
            assert Path(arguments[arguments.index("--out") + 1]).exists()


def test_photo_python_example_finds_collar(example_workspace):
    *statements, final_expression = find_code_blocks("photos.md", "python")[0].splitlines()
    namespace = {}
    exec("\n".join(statements), namespace)
    assert eval(final_expression, namespace)[0]["region"] == "collar"
