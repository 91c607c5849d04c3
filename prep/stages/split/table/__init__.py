"""`prep split TABLE --out FILE`: a label table that has no images with it.

columns           what the table says of its rows
memory, matching  what an earlier FILE remembers, and which of today's rows it holds
writing           the table that comes out
stage             all of that in order
"""
