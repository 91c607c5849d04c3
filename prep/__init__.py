"""Resize, deduplicate, split and shard an image dataset, once."""
