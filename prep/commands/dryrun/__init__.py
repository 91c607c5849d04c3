"""`--dry-run`: what a source holds, and the time and disk that `resize` or `run` would take.

found        what the listing says, which is exact
sample       a few files, really decoded, each standing in for the files nearest to it in size
forecast     resize's table as it is likely to be: receipts where there are any, else stand-ins
rehearsal    the later stages, run on that table
destinations whether WORK and OUT can be written, and have room
stage        those in order, in a temporary folder that is all a dry run ever writes to

`prep.resize` imports `summary` and `overloads` for its types, so this file imports nothing.
"""
