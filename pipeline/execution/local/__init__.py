"""The executor that runs work in one child process of this machine."""
