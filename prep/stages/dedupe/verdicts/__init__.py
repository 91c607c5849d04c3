"""Which rows stay, given the matches.

overrides  the user's corrections
clusters   pairs become clusters, and pictures gathered around their best image
frames     which copies are neighbouring frames of a video
resolve    splits, annotations, quality and the user's word decide between the rows
tables     the result as it is stored
"""
