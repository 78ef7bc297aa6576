"""Backbones: the interface, the built-in ResNets, and construction by name."""
