"""`prep erase`: remove images and all that is known of them, without the source and without running a stage.

command     from the conditions to the summary
choosing    the rows that go, and those that they alone held together
words       the ids, paths and classes that go with them, wherever those are spelt out
records     each stage's record and tables without them
journal     the change itself, which a second go finishes
datasets    what has been published with them
"""

from prep.commands.erase.command import EraseSummary, erase

__all__ = ["EraseSummary", "erase"]
