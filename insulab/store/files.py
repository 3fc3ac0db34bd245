"""Files on disk or S3, behind one interface."""

import os
import re
from pathlib import Path

from insulab.errors import InputError
from insulab.store.disk import DiskFolder
from insulab.store.folder import Entry, Folder

__all__ = ["Entry", "Folder", "open_folder", "read_file"]

_URL = re.compile(r"([a-zA-Z][a-zA-Z0-9+]+)://(.*)", re.DOTALL)


def open_folder(location: str | os.PathLike[str]) -> Folder:
    """The folder at a path or at s3://bucket/prefix. It need not exist; nothing is read yet."""
    url = _URL.fullmatch(os.fspath(location))
    if url is None:
        return DiskFolder(Path(os.path.abspath(os.path.expanduser(location))))  # noqa: PTH100, PTH111
    # These messages do not repeat the location, which may hold a credential.
    scheme, (bucket, _, prefix) = url[1].lower(), url[2].partition("/")
    if scheme != "s3":
        raise InputError(f"Cannot open a {scheme}:// location. Use a path or s3://bucket/prefix.")
    if not re.fullmatch(r"[\w.-]+", bucket):
        raise InputError(
            "An S3 location must look like s3://bucket/prefix. Give a server's address in "
            "AWS_ENDPOINT_URL, and credentials in the standard AWS settings."
        )
    from insulab.store.s3 import S3Folder  # boto3 is slow to import

    return S3Folder(bucket) / prefix.lstrip("/")


def read_file(location: str | os.PathLike[str]) -> bytes:
    """The content of the file at a path or an s3:// URL. FileNotFoundError when there is none."""
    return open_folder(location).read("")
