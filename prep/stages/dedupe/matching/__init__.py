"""Which images match: codes propose pairs, and pixels decide. Labels and splits have no say here.

corpus, workers, cache  the distinct images, who looks at them, and what is kept between runs
search, classic         close codes become proposed pairs
judge                   the pixels' answer for each pair
crowds                  a background that many pictures share does not make them one shot
matchers                all of that, for each way of matching
"""
