"""The `doctor` command: checks an installation, its cluster and its devices."""
