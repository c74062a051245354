"""This package contains metrics, benchmarks and reports of trained models, and the gate that compares them."""
