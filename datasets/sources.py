"""The bytes of a photo that is a file of its own, or lies in a Labelme or a Parquet file."""

import base64
from functools import lru_cache

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic_core import from_json

from insulab.datasets.sample import Source
from insulab.store.cache import cached
from insulab.store.files import Folder, open_folder


def read_source(folder: Folder, source: Source) -> bytes:
    if source.in_parquet:
        column = _pictures(str(folder), source._replace(row=0))
        return bytes(column[source.row].as_py() or b"") if source.row < len(column) else b""
    content = folder.read(source.file)
    if source.file.lower().endswith(".json"):
        return base64.b64decode(from_json(content.decode("utf-8-sig"))["imageData"])
    return content


def open_parquet(folder: Folder, source: Source) -> pq.ParquetFile:
    if folder.local:
        return pq.ParquetFile(folder.local / source.file)
    key = f"parquet/{folder}/{source.file}/{source.version}"
    return pq.ParquetFile(pa.BufferReader(cached(key, lambda: folder.read(source.file))))


def picture_column(schema: pa.Schema) -> str:
    """The column of image bytes: binary, or a struct with `bytes` as Hugging Face writes it."""
    found: list[str] = []
    for column in schema:
        kind = column.type
        if pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0:
            found.append(f"{column.name}.bytes")
        elif pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
            found.append(column.name)
    found = [name for name in found if name.partition(".")[0] == "image"] or found
    if len(found) != 1:
        raise ValueError("needs one column of image bytes. Name that column `image`.")
    return found[0]


@lru_cache(maxsize=64)
def _pictures(root: str, source: Source) -> pa.ChunkedArray:
    """A row group's pictures, mapped from the node's cache so that no worker holds a copy."""

    def unpack() -> bytes:
        file = open_parquet(open_folder(root), source)
        table = file.read_row_group(source.row_group, [picture_column(file.schema_arrow)]).flatten()
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        return bytes(sink.getvalue())

    try:
        return pa.ipc.open_stream(cached(f"rows/{root}/{source}", unpack)).read_all().column(0)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"not valid Parquet ({error}). Copy it again.") from None
