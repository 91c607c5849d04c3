"""Label tables: what their columns mean, and which image each row describes.

roles                which column names the files, and which hold the split, the captions and the labels
labels, splits       the values in those columns
matching, pairing    the file that each row names
merging, join        one value for each file, from all rows of all tables
"""

from prep.sources.annotations.tables.join import LabelJoin, join_labels
from prep.sources.annotations.tables.labels import read_labels

__all__ = ["LabelJoin", "join_labels", "read_labels"]
