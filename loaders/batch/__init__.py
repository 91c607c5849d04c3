"""From a step to a batch on the device.

builder     a step's samples, seeded and stacked
generators  the random generators that the user's code keeps for itself
workers     the processes that build batches
transport   handing a batch over, through shared memory
device      copying it ahead, and finishing its images there
nested      walking a batch of any make
"""
