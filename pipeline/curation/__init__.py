"""The commands that record decisions about the drawings of a store: annotate, split, remove and decisions."""
