"""`--dry-run`: what a source holds, and the time and disk that `resize` or `run` would take.

The real stages run in a temporary copy of WORK. Only a sample of the files is decoded, and every other file
passes for the one in the sample that is nearest to it in size. Start reading at `command`.

`prep.resize` imports `summary` for its type, so this file imports nothing.
"""
