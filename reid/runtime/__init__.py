"""Device, precision, random seeds and distributed execution."""
