"""Folders, archives, label tables and sidecars in; one row per input image out.

entries, folders, archives   a source's files, wherever they lie
spool, datasets              those that must be copied first, and those in a dataset of ours
decoding, names              bytes as text, and names that are not UTF-8
listing, globs               which files are input images
layout, splits               what the folders mean: wrapping, splits and classes
sidecars, masks, samples     the files that belong to one image
model, gather                all of that for SRC, `--val`, `--test` and `--masks`
pictures                     or none of it, for `--against`
tables, columns              label tables joined to the images, and the columns to publish
scan                         the rows. Start reading here
"""
