"""A table that is too large to hold as it is. Compressed, a request takes about the room of its text, or less."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

_WRITING = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)


class CompressedTable:
    """Each batch is compressed by itself, and only the columns that are asked for are unpacked."""

    def __init__(self, batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> None:
        self.schema = schema
        self.nbytes = 0  # when it is unpacked
        self._buffers: list[bytes] = []
        self._edges = [0]
        for batch in filter(len, batches):
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, schema, options=_WRITING) as stream:
                stream.write_batch(batch)
            self._buffers.append(sink.getvalue().to_pybytes())  # The copy drops the spare capacity.
            self._edges.append(self._edges[-1] + len(batch))
            self.nbytes += batch.nbytes

    def __len__(self) -> int:
        return self._edges[-1]

    def batches(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        return (self._unpack(buffer, columns) for buffer in self._buffers)

    def select(self, columns: Sequence[str]) -> pa.Table:
        return pa.Table.from_batches(self.batches(columns), pa.schema(map(self.schema.field, columns)))

    def column(self, name: str) -> pa.ChunkedArray:
        return self.select([name])[name]

    def filtered(self, columns: Sequence[str], rows: np.ndarray) -> Iterator[pa.RecordBatch]:
        """These rows, in the table's order."""
        wanted = np.zeros(len(self), bool)
        wanted[rows] = True
        for buffer, own in zip(self._buffers, np.split(wanted, self._edges[1:]), strict=False):
            if own.any():
                yield self._unpack(buffer, columns).filter(own)

    def take(self, columns: Sequence[str], rows: np.ndarray) -> pa.Table:
        """These distinct rows, in this order."""
        return pa.Table.from_batches(self.filtered(columns, rows)).take(rows.argsort().argsort())

    def _unpack(self, buffer: bytes, columns: Sequence[str]) -> pa.RecordBatch:
        fields = [self.schema.get_field_index(name) for name in columns]
        options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
        return pa.ipc.open_stream(buffer, options=options).read_next_batch().select(list(columns))
