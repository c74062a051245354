"""This package generates, stores and loads training data and labels."""
