"""`--append`: the rows that the workspace has stored join those of SRC, as if one source had them all.

They join before any class is renamed or any row is chosen, and with no file to read. So all that follows
treats old and new alike, and whatever would need an original that is gone stops the run.

joining     the two sets of rows into one scan
stored      the old rows, and what becomes of those whose pixels are lost
clashes     a path that both have
merging     the two schemas, and the two sets of columns
"""

from prep.stages.resize.append.joining import nothing_new, with_stored
from prep.stages.resize.append.stored import check_choice, last_stored

__all__ = ["check_choice", "last_stored", "nothing_new", "with_stored"]
