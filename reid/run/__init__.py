"""A run: its inputs, resolved config, directory, builders and stages."""
