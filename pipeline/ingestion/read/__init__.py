"""The tasks that read source files into staged files, and copy new ink into the store."""
