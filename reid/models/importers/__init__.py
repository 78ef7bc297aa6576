"""Readers of weights that other tools wrote."""
