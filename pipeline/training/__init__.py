"""Training: planning a run, loading its examples, and the one loop that all models share."""
