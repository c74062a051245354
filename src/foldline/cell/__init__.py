"""This package contains the cell that skills control: device interfaces, station configuration and safety layer."""
