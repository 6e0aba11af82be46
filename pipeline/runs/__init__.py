"""A run on disk: its configuration, lineage and lease."""
