"""Dedupe: find copies and variants, drop what pixels prove to be a copy, and tie the rest.

pixels, regions, signature   a stored image becomes a thumbnail and the codes of its regions
search, classic              close codes become proposed pairs
align, proof                 pixels decide whether a pair is one shot, or one picture
fine_print                   unless resizing may have hidden what sets the two apart
foreground, crowds           a background that many pictures share does not make them one shot
corpus, cache, confirm       running those over a workspace, in parallel and only once
match, keepers, clusters     pairs become clusters, and pictures gathered around their best image
samples, resolve             splits, labels and the user's word decide which rows stay
against, overrides           the other datasets, and the user's word
tables, summary              the result as it is stored, and as it is told
stage                        all of that in order
graph, workers               shared by all: pairs as arrays, and who does the work
"""
