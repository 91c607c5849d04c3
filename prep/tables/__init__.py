"""Reads a file, as people save it, into a table of text cells. What the columns mean is not known here."""

from prep.tables.reader import read_table
from prep.tables.table import TextTable

__all__ = ["TextTable", "read_table"]
