"""Dedupe: find copies and variants, drop what pixels prove to be a copy, and tie the rest.

pixels/    what can be said of one picture or of two: pure functions of their pixels
matching/  which of a workspace's images match, asked of the pixels in parallel and only once
flagging   the quality flags of each row, and what `--skip` filters
tallying   the ids in each mask
verdicts/  which rows stay, given the matches
summary    the result as it is told
stage      all of that in order; start reading there
"""
