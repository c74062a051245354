"""This package generates grasp batches, affordance labels and tactile samples."""
