"""Which images match: codes propose pairs, and pixels decide. Labels and splits have no say here.

rows, corpus            resize's rows, and the distinct images among them
workers, cache          who does the work, and what is kept between runs
signatures              what is computed of each image
probes, partitions      how close codes are brought together, a bounded number at a time
neighbours, search      which images have close codes, and which of those pairs are proposed
classic                 the same for the hashes of `--hash`
judge                   the pixels' answer for each pair
crowds                  a background that many pictures share does not make them one shot
matchers                all of that, for each way of matching
"""
