"""Training methods: supervised training on the source, and adaptation to the target."""
