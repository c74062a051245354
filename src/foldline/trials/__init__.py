"""This package contains the trial runner, the tasks that it runs, their success criteria, and trial records."""
