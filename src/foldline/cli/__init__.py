"""This package contains the `foldline` command.

Each module translates arguments into calls of the `foldline.api` module of the same name.
"""
