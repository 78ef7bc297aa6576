"""Nearest neighbours, the k-reciprocal graph and its clusters."""
