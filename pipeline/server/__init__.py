"""The drawing page and its JSON API."""
