"""The store: Parquet tables and Zarr arrays, changed by atomic commits. docs/store.md describes the format."""
