"""Engines, which run a network over the frames of drawings."""
