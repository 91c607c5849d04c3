"""Folders, archives, label tables and sidecars in; one row per input image out.

entries, folders, archives   a source's files, wherever they lie
listing, globs               which of them are input images
layout, splits               what the folders mean: wrapping, splits and classes
sidecars, masks              the files that belong to one image
gather                       all of that for SRC, `--val`, `--test` and `--masks`
tables                       label tables, read and joined to the images
scan                         the rows. Start reading here
"""
