"""Rasterisation and augmentation of strokes. Images hold intensity: 0 is the background and 255 is a line."""
