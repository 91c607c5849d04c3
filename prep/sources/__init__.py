"""Folders, archives, label tables and sidecars in; one row per input image out."""
