"""Reading sources into a store."""
