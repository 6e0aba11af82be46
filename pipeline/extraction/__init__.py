"""The `extract` command, which computes the missing rows of feature sets."""
