"""Evaluations as a JSON document, as tables for the terminal, and as an HTML report."""
