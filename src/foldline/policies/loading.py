"""Import the class of a user's policy from its name."""

import inspect
import sys
import uuid
from pathlib import Path
from pkgutil import resolve_name

from foldline.core.errors import InputError
from foldline.core.io.files import compute_content_hash
from foldline.policies.custom import Policy


def load_policy_class(policy: str | type[Policy]) -> type[Policy]:
    """Return the class that `policy` is or names as "MODULE:CLASS". MODULE may be in the working directory.

    Raise InputError unless it is a complete subclass of `Policy` that worker processes can import.
    """
    policy_class = _import_object(policy) if isinstance(policy, str) else policy
    if not (isinstance(policy_class, type) and issubclass(policy_class, Policy)):
        raise InputError(f"--policy {policy} is not a policy class. Derive it from {Policy.__module__}.Policy.")
    name = format_policy_name(policy_class)
    if inspect.isabstract(policy_class):
        raise InputError(f"--policy {name} is abstract. Implement {min(policy_class.__abstractmethods__)}(self).")
    if policy_class.__module__ == "__main__" or "<locals>" in name:
        raise InputError(f"Worker processes cannot import {name}. Define it at the top level of an imported module.")
    _check_call(name, policy_class.__init__, "__init__(self, context)", argument_count=2)
    _check_call(name, policy_class.run, "run(self)", argument_count=1)
    return policy_class


def format_policy_name(policy_class: type[Policy]) -> str:
    """Return the name of `policy_class` as "MODULE:CLASS"."""
    return f"{policy_class.__module__}:{policy_class.__qualname__}"


def compute_policy_fingerprint(policy_class: type[Policy]) -> str:
    """Return a hash of the name, source file and `version` of `policy_class`, which identifies reusable trials.

    A policy may depend on any other file, so without a `version` every call returns a new value.
    """
    if policy_class.version is None:
        return uuid.uuid4().hex
    source_path = Path(inspect.getfile(policy_class))
    return compute_content_hash(format_policy_name(policy_class), str(policy_class.version), source_path)


def _import_object(name: str) -> object:
    module_name, _, class_name = name.partition(":")
    is_file_name = module_name.endswith(".py")
    if is_file_name or not all(part.isidentifier() for part in (*module_name.split("."), *class_name.split("."))):
        raise InputError(f"--policy must be MODULE:CLASS, got '{name}'. For my_policy.py, give my_policy:MyPolicy.")
    # An installed command has no working directory on its path. Worker processes inherit the path.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return resolve_name(name)
    except Exception as error:
        raise InputError(
            f"Cannot import --policy {name}: {type(error).__name__}: {error}. Correct the name or the module, which "
            "must be installed, on PYTHONPATH or in the working directory."
        ) from error


def _check_call(policy_name: str, method: object, expected_signature: str, argument_count: int) -> None:
    try:
        inspect.signature(method).bind(*range(argument_count))  # type: ignore[arg-type]
    except TypeError as error:
        raise InputError(
            f"--policy {policy_name} has a wrong signature: {error}. Define {expected_signature}."
        ) from error
