"""`prep shard`: plan the shards, claim OUT, copy the bytes, publish."""
