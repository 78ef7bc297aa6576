"""One function per command. `reid.pipeline` exports them."""
