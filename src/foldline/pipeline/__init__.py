"""These modules support the DVC stages with parameters, code hashes and resumable parallel jobs."""
