"""Split: divide the samples so that no group or picture spans two splits, today or after more are added.

groups/   what samples share, and the groups that follow
model     the samples, settings and places, as arrays
steering/ `--put`, `--freeze` and `--balance-by`
placing/  one pure function from samples and earlier places to places
settings  the options, held against earlier ones and the given splits
refusals  where the samples cannot be split as asked
summary   the balance that was reached, and why it falls short
stage     all of that for a workspace: its `rows` as samples, its `ledger` and `looks`, and the `verdicts`.
          Start reading there
table/    the same for a label table
"""
