"""Data set readers, validation, the decoded image store, samplers and synthetic data."""
