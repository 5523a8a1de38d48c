"""Every input is an iterable of parts of whole entities. A small input has one part."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from seqpress.inputs.entities import Entities, EntityReader
from seqpress.inputs.partitions import Partitions
from seqpress.inputs.roles import Request


@dataclass(frozen=True)
class Parts:
    """Each is read anew whenever it is reached."""

    partitions: Partitions
    reader: EntityReader

    def __iter__(self) -> Iterator[Entities]:
        for number, request in enumerate(self.partitions, 1):
            yield self.reader(request)
            self.reader.log(f"Done with part {number} of {len(self.partitions)}.")


def read_parts(request: Request, reader: EntityReader) -> Iterable[Entities]:
    request = reader.opened(request)
    if partitions := Partitions.of(request, reader):
        return Parts(partitions, reader)
    return [reader(request)]
