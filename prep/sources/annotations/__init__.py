"""Readers of what a source says about its images."""
