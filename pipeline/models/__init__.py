"""One package for each model. Its `OPTIONS` class, which must import without torch, names its `Model` class."""
