"""This package contains speed benchmarks against baselines."""
