"""These helpers run commands in a workspace, and control the processes that they start."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
from ruamel.yaml import YAML

BIN_DIRECTORY = Path(sys.executable).parent
SEARCH_PATH = f"{BIN_DIRECTORY}{os.pathsep}{os.environ['PATH']}"


def wait_until(condition, timeout_s=200, interval_s=0.05):
    """Poll `condition` every `interval_s` until its result is truthy, and return it. Fail after `timeout_s`."""
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, f"The condition was not met within {timeout_s} s."
        time.sleep(interval_s)
    return result


def edit_yaml(path, **changes):
    """Apply `changes` to the YAML file at `path`. A double underscore in a keyword separates nested keys."""
    yaml = YAML()
    document = yaml.load(path)
    for key_path, value in changes.items():
        *parent_keys, key = key_path.split("__")
        section = document
        for parent_key in parent_keys:
            section = section[parent_key]
        section[key] = value
    yaml.dump(document, path)


def replace_text(path, old, new, count=-1):
    """Replace up to `count` occurrences of `old`, which must occur, with `new` in the file at `path`."""
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, count))


def kill_process_tree(process):
    """Kill `process` and its descendants. All are suspended first, so that none can react to another's exit."""
    processes = [process, *process.children(recursive=True)]
    for send_signal in (psutil.Process.suspend, psutil.Process.kill):
        for member in processes:
            with suppress(psutil.NoSuchProcess):
                send_signal(member)
    process.wait()


def make_environment(home_directory, port):
    """Return environment variables that confine Prefect and DVC to `home_directory` and the loopback `port`."""
    git_identity = {f"GIT_{role}_{field}": "test" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")}
    return {
        **os.environ,
        **git_identity,
        "PATH": SEARCH_PATH,
        "PREFECT_HOME": str(home_directory),
        "PREFECT_API_URL": f"http://127.0.0.1:{port}/api",
        "DO_NOT_TRACK": "1",
        "DVC_SITE_CACHE_DIR": str(home_directory / "dvc"),
    }


def run_command(directory, *command, status=0, **variables):
    """Run `command` in `directory` with the extra environment `variables`, and return the completed process.

    Assert that its exit status equals `status`.
    """
    environment = os.environ | {"PATH": SEARCH_PATH} | variables
    result = subprocess.run(list(map(str, command)), cwd=directory, env=environment, capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result


class WorkspaceShell:
    """This shell runs commands in `directory` with the variables in `environment`."""

    def __init__(self, directory, environment):
        self.directory = directory
        self.environment = environment

    def start(self, program, *arguments, log=subprocess.DEVNULL, **options):
        """Start `program` in the background with its output in `log`, and return its process."""
        executable = BIN_DIRECTORY / program if (BIN_DIRECTORY / program).exists() else program
        command = list(map(str, (executable, *arguments)))
        return psutil.Popen(command, cwd=self.directory, env=self.environment, stdout=log, stderr=log, **options)

    def run(self, *command, status=0):
        """Run `command` and check its exit `status`. Return its stdout, or its stderr if it failed or printed none."""
        result = subprocess.run(
            list(map(str, command)), cwd=self.directory, env=self.environment, capture_output=True, text=True
        )
        assert result.returncode == status, result.stdout[-4000:] + result.stderr[-6000:]
        return result.stdout if result.stdout.strip() and status == 0 else result.stderr

    def run_foldline_json(self, *arguments):
        """Run `foldline` with `arguments` and `--json`, and return the parsed output."""
        return json.loads(self.run("foldline", *arguments, "--json"))
