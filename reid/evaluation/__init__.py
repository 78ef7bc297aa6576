"""Retrieval scores on labelled data, and diagnostics on unlabelled data."""
