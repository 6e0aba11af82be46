"""The files of a store: manifests, table schemas, table parts and their paths."""
