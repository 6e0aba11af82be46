"""Finding the files that sources name, and dividing them into partitions for tasks."""
