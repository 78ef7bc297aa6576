"""Batched operations, policies and camera styles."""
