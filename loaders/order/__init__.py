"""Which sample stands at a position, and which rank takes it. Nothing here reads a sample.

hashing, seeding    randomness without state, and seeding the generators that have one
ranks               which of the training processes this is
orders              the sample at each position of a pass
schedule            what every schedule does: cut an epoch into this rank's steps
ordered, blocks,    the schedules: along an order, the same for slow storage,
samplers, turns     after a torch sampler, and for shards without an index
progress, seeds     which epoch a new pass takes, and under which seed
state, peers        the saved position, and making sure that all ranks share it
course, facades     all of that for one loader
"""
