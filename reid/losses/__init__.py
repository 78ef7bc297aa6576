"""Circle loss, the memory bank and the invariance terms."""
