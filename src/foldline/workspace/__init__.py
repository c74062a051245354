"""A workspace is a git and DVC repository that holds a lab's settings, data and champion models."""
