"""This package generates scripted demonstrations and labelled episodes for the language model."""
