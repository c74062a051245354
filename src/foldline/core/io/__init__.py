"""This package reads and writes files, images, videos and tables, loads models, and serves HTTP on loopback."""
