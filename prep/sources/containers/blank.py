"""A picture that no file holds: the mask of an image that shows only background."""

from prep.images.model import NO_PIXELS
from prep.sources.containers.container import Container
from prep.sources.stores.folder import Folder
from prep.sources.stores.store import Entry


class Blank(Container):
    name = "blank"

    def read(self, entry: Entry) -> bytes:
        return NO_PIXELS


BLANK = Entry("", Folder.name, "", container=Blank.name)
