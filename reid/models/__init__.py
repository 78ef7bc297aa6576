"""The network, its files and embedding."""
