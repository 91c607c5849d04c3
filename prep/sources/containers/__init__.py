"""Files that hold several pictures, on any store, and may say which of them belong together.

A new container is a file here with a `Container` (see `container`), and its place in `CONTAINERS`.
"""

from prep.sources.containers.container import Container
from prep.sources.containers.own import OwnShards

CONTAINERS: dict[str, Container] = {container.name: container for container in (OwnShards(),)}
