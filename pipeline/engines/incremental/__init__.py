"""The incremental engine, which computes only the activations that each stroke changes."""
