"""Label tables: read as people save them, and joined to the images that they describe."""

from prep.sources.tables.join import LabelJoin, join_labels
from prep.sources.tables.labels import Labels, read_labels
from prep.sources.tables.reader import read_table
from prep.sources.tables.table import TextTable

__all__ = ["LabelJoin", "Labels", "TextTable", "join_labels", "read_labels", "read_table"]
