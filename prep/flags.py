"""The quality flags of an image, which a dataset holds as one byte a sample."""

FLAGS = ("blurry", "dark", "bright", "blank", "odd-size", "odd-shape")
"""The first is the lowest bit. Datasets rely on this order, so a new flag goes last."""

FLAG_SETS = [[name for bit, name in enumerate(FLAGS) if byte >> bit & 1] for byte in range(256)]
"""The names that each byte stands for."""
