"""Label tables: read as people save them, and joined to the images that they describe.

reader                        any file becomes a `table.TextTable`, by way of:
  delimited                     CSV, TSV and lists
  sheets, xlsx                  workbooks
  grid, layout, footers         the table among the cells of those two
  records                       JSON and Parquet
guessing, labels              which columns matter, and the classes in them
matching, pairing             the file that each row names
merging, join                 one value for each file, from all rows of all tables
arrays, cells, vocabulary     shared by all
"""

from prep.sources.annotations.tables.join import LabelJoin, join_labels
from prep.sources.annotations.tables.labels import Labels, read_labels
from prep.sources.annotations.tables.reader import read_table
from prep.sources.annotations.tables.table import TextTable

__all__ = ["LabelJoin", "Labels", "TextTable", "join_labels", "read_labels", "read_table"]
