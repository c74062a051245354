"""This package contains kinematics, collision geometry and trajectories of Universal Robots arms."""
