"""The commands: parse, call, show. Each imports what it needs when it runs, so that `--help` is quick."""
