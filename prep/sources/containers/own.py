"""Shards that `prep` wrote, as a source. `own_samples` lists them, and here a worker reads their members."""

from xxhash import xxh3_64_intdigest

from prep.errors import PrepError
from prep.sources.containers.container import Container, Contents, Listing, Opening
from prep.sources.containers.index import OWN_SHARDS
from prep.sources.stores import read_stored
from prep.sources.stores.store import Entry


class OwnShards(Container):
    name = OWN_SHARDS

    def open(self, listing: Listing, opening: Opening) -> Contents | None:
        if not listing.shards:
            return None
        from prep.sources.containers.own_samples import open_samples

        return open_samples(listing, opening)

    def read(self, entry: Entry) -> bytes:
        if xxh3_64_intdigest(data := read_stored(entry)) >> 1 != entry.stamp:
            raise PrepError(
                f"{entry.path} in {entry.file} does not match its checksum: the shard is damaged, or was "
                "replaced while in use; run `prep verify` on its dataset."
            )
        return data
