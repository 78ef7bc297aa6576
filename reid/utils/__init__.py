"""Errors, file writes, logging, progress, plugins and text escaping. Nothing here imports torch."""
