"""Reads a file, as people save it, into a table of text cells. What its columns mean is not told here.

reader                      picks the format by the content
parquet, json_rows          formats that name their fields, and so give a `TextTable`
delimited, workbooks        formats that only give a `Grid` of cells
header, remarks             the table in a grid
"""

from prep.tables.reader import read_table
from prep.tables.table import TextTable

__all__ = ["TextTable", "read_table"]
