"""Discovering source files, and reading drawings from them."""
