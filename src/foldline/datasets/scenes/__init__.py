"""This package generates simulated cloth states and their rendered, labelled views."""
