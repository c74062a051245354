"""This package contains motion skills: sequences of arm and gripper commands that manipulate a garment."""
