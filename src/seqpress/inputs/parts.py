"""Every input is an iterable of parts of whole entities. A small input has one part."""

from collections.abc import Iterable, Iterator

from seqpress.inputs.entities import Entities, EntityReader
from seqpress.inputs.partitions import Partitions
from seqpress.inputs.roles import Request


def each_part(partitions: Partitions, reader: EntityReader) -> Iterator[Entities]:
    for number, request in enumerate(partitions, 1):
        yield reader(request)
        reader.log(f"Done with part {number} of {len(partitions)}.")


def read_parts(request: Request, reader: EntityReader) -> Iterable[Entities]:
    request = reader.opened(request)
    if partitions := Partitions.of(request, reader):
        return each_part(partitions, reader)
    return [reader(request)]
