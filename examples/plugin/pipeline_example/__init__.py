"""An example of a format, a feature set and a model from another package."""
