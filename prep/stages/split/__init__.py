"""Split: divide the samples so that no group or picture spans two splits, today or after more are added.

model, matrices  the samples, settings and places, as arrays
rows             a workspace's rows as those samples
ids, links       what samples share, and the groups that follow
cells, pattern   when two ids are one, and the ids in paths
mend             who gives way when a group reaches into two splits
balance, search  dealing the free groups so that sizes and classes follow the ratios
place            those three in order: one pure function from samples and earlier places to places
ledger, looks    the earlier places, and the pictures that had them
settings         the options, held against earlier ones and the given splits
refusals         where the samples cannot be split as asked
stage, table     `place` for a workspace, and for a label table
columns          what a label table says of its rows
writing          the label table that comes out
memory, matching what that table remembers, and which of today's rows it holds
summary          the balance that was reached, and why it falls short
crossval         `balance` as a scikit-learn splitter; the only module that imports scikit-learn
"""
