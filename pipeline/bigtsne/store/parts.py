"""A part: the arrays that one task writes, which count only once its record follows them."""

from typing import NamedTuple

from bigtsne.store.arrays import Array, index_segments, read_array, read_segments, write_array
from bigtsne.store.objects import Objects
from bigtsne.store.records import Record, find_record, metadata_key, read_record, write_record


class Segmented(NamedTuple):
    """An array whose rows offsets[i]:offsets[i + 1] can be read alone."""

    array: Array
    offsets: Array


class Part(NamedTuple):
    objects: Objects
    path: str

    def commit(self, record: Record | None = None, **arrays: Array | Segmented) -> None:
        for name, array in arrays.items():
            if isinstance(array, Segmented):
                write_array(self.objects, f"{self.path}/{name}_index", index_segments(*array))
                array = array.array
            write_array(self.objects, f"{self.path}/{name}", array)
        write_record(self.objects, self.path, record or {})

    def exists(self) -> bool:
        return find_record(self.objects, self.path) is not None

    def record(self) -> Record:
        return read_record(self.objects, self.path)

    def array(self, name: str, out: Array | None = None) -> Array:
        return read_array(self.objects, f"{self.path}/{name}", out)

    def segment_index(self, name: str) -> Array:
        return self.array(f"{name}_index")

    def segments(self, name: str, index: Array, out: Array) -> Array:
        return read_segments(self.objects, f"{self.path}/{name}", index, out)

    def discard(self) -> None:
        self.objects.delete(metadata_key(self.path))
        self.objects.delete(self.path)

    def copy_to(self, other: "Part") -> None:
        for key in sorted(self.objects.keys(self.path), key=lambda key: (-key.count("/"), key)):  # metadata last
            self.objects.copy(key, other.objects, other.path + key.removeprefix(self.path))
