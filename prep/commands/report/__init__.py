"""Report: what a workspace holds, for a person to look at. `prep.report` draws what is found here.

state     which stages are current, and their tables side by side
totals    fates, class balance, sizes and reasons
matches   clusters and conflicts
leaks     what joins two splits, whether mended or not
stage     all of that into one file

Counting and ranking work on whole columns. Only the few hundred rows that are shown become Python objects.
"""

from prep.commands.report.stage import ReportSummary, leave_report, report
from prep.commands.report.workspace import remember_audit

__all__ = ["ReportSummary", "leave_report", "remember_audit", "report"]
