"""This package exposes the simulated cell through the network protocols of real devices, on loopback addresses."""
