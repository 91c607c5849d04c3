"""shardprep beside its peers, on the same photos in the same run: `make bench PHOTOS=folder`.

A *row* (rows.py) is one kind of work, its targets and its *contenders*: us, the peers and the floors. A
contender is a program (contenders/), so every measurement has a fresh process, and each peer can live in a
virtual environment of its own (install.py). What they read is made once (inputs.py). In each *round* every
contender of a row runs once (contest.py), and ratios are taken within a round (tables.py), so a machine
that slows down for a while slows both sides.
"""
