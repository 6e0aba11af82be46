"""Matching what was read to the stored files, records and ids."""
