"""Settings: loading with yacs, and typed sections validated by pydantic."""
