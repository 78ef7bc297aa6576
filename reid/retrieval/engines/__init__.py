"""The engines that run a `Model`. Only `torch_engine` imports torch."""
