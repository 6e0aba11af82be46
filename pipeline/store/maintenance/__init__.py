"""The commands `verify` and `gc`."""
