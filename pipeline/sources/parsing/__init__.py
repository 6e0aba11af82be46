"""Parsers that several formats share: lines, JSON strokes and records, time units, and compiled scanners."""
