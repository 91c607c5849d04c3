"""From an index to a sample's checked bytes, on storage near and far.

records             one sample as the fields see it, wherever it lies
stored              the rows of a split or fold, and their records
reader, cache       a member's bytes from the nearest place that has them
readahead, preload  fetching them in large ranges, and decoding them once for all epochs
tars                the records of other people's shards
memory              what workers share
"""
