"""Map a function over the parts of a stage."""

from prep.executors.local import map_parts, usable_cpus

__all__ = ["map_parts", "usable_cpus"]
