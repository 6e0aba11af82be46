"""Generators of the files that follow from the source. `make generate` runs them."""
