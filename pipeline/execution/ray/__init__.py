"""The executor that runs work on an embedded Ray or a Ray cluster."""
