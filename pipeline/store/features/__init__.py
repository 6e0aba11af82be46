"""Feature sets: shards, their codec and their commit records."""
