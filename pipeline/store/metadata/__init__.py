"""Resolving the label, split and user columns of each drawing from source records and decisions."""
