"""Report: what a workspace or a finished dataset holds, for a person to look at and to correct.

stage                 all of this into one file; start reading there
workspace, dataset    either of them as a `state`: its rows, and where each stands
findings              all that the page shows, from a file for each section:
  totals              fates, sizes and reasons
  classes, columns    each split by them
  sheets              contact sheets
  matches, leaks      clusters and conflicts; what joins two splits, whether mended or not
  groups              why a large group is one
  quality, suspects   pictures for what is found without a model, and with one
  corrections         what the page needs in order to write a file for `--overrides`
page/                 the templates, the style and the script

Counting and ranking work on whole columns. Only the rows that are shown become Python objects.
"""

from prep.commands.report.stage import ReportSummary, leave_report, report
from prep.commands.report.workspace import remember_audit

__all__ = ["ReportSummary", "leave_report", "remember_audit", "report"]
