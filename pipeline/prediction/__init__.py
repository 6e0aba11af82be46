"""Labelling drawings with a finished run."""
