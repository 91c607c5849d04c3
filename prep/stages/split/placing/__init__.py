"""From samples and their earlier places to places. All of it is arrays in, arrays out.

mend             who gives way when a group reaches into two places
balance, search  dealing the free groups so that sizes and classes (`matrices`) follow the ratios
place            those in order
crossval         `balance` as a scikit-learn splitter; the only module that imports scikit-learn
"""
