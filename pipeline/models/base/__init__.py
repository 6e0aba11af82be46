"""The interface of a model, and the code that several models share."""
