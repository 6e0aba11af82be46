"""Input and output: locations, retries, atomic writes, weights files, downloads, log messages and progress bars."""
