"""Label tables: what their columns mean, and which image each row describes.

roles                which column names the files, and which hold the split, the captions and the labels
matching, pairing    the file that each row names
labels, splits       the classes and the splits that the rows give
numbers              measurements, and how they are told from class ids
merging, join        one value for each file, from all rows of all tables
"""

from prep.sources.annotations.tables.join import LabelJoin, Located, join_labels
from prep.sources.annotations.tables.labels import LabelColumn, judged, read_labels
from prep.sources.annotations.tables.roles import Asked

__all__ = ["Asked", "LabelColumn", "LabelJoin", "Located", "join_labels", "judged", "read_labels"]
