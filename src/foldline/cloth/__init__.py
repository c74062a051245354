"""This package simulates cloth, and models which fabric a gripper's pads grasp."""
