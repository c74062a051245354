"""This package contains subprocesses and parallel jobs, and the clocks and locks that processes share."""
