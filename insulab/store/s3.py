"""A prefix in an S3 bucket."""

import posixpath
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, BinaryIO, Self

from insulab.store import s3_client
from insulab.store.folder import Entry, Folder


@dataclass(frozen=True)
class S3Folder(Folder):
    bucket: str
    prefix: str = ""  # no slash at either end

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.prefix}".rstrip("/")

    def __reduce__(self) -> tuple[Callable[..., "S3Folder"], tuple[str, str, bool]]:
        # A new worker may start during an outage, and must not take it for a wrong address.
        return _unpickle, (self.bucket, self.prefix, s3_client.has_answered())

    def __truediv__(self, name: str) -> Self:
        return type(self)(self.bucket, self._key(name))

    def read(self, name: str) -> bytes:
        return self._get(name)[0]

    def stream(self, name: str, take: Callable[[BinaryIO], None]) -> None:
        self._request("read", name, lambda client, where: take(client.get_object(**where)["Body"]))

    def write(self, name: str, data: bytes) -> None:
        self._put(name, data)

    def swap(self, name: str, expected: bytes | None, data: bytes) -> bool:
        try:
            if expected is None:
                self._put(name, data, IfNoneMatch="*")
                return True
            found, etag = self._get(name)
            if found != expected:
                return found == data
            self._put(name, data, IfMatch=etag)
        except (s3_client.ConditionFailed, FileNotFoundError):
            # A write whose answer was lost is sent again, and then fails against itself.
            return self.read_or_none(name) == data
        return True

    def exists(self, name: str) -> bool:
        # HEAD has no body, so it cannot tell a missing object from a missing bucket.
        key = self._key(name)
        page = self._page(Prefix=key, MaxKeys=1)
        return any(item["Key"] == key for item in page.get("Contents", ()))

    def is_empty(self) -> bool:
        below = self._page(Prefix=posixpath.join(self.prefix, ""), MaxKeys=1)
        # Where a bucket keeps versions, deleted files can fill a page and leave it empty.
        return not (below.get("Contents") or below.get("IsTruncated") or self.exists(""))

    def delete(self, name: str) -> None:
        self._request("delete", name, lambda client, where: client.delete_object(**where))

    def list(self, prefix: str = "") -> list[Entry]:
        root = posixpath.join(self.prefix, "")
        query = {"Prefix": root + "".join(self._split_prefix(prefix))}
        entries = []
        while True:
            page = self._page(**query)
            entries += [
                Entry(item["Key"].removeprefix(root), item["Size"], item["ETag"].strip('"'))
                for item in page.get("Contents", ())
                if not item["Key"].endswith("/")  # consoles mark folders with such objects
            ]
            if not page.get("IsTruncated"):
                return sorted(entries)
            query["ContinuationToken"] = page["NextContinuationToken"]

    def _key(self, name: str) -> str:
        return posixpath.join(self.prefix, self._inside(name)).rstrip("/")

    def _get(self, name: str) -> tuple[bytes, str]:
        def get(client: Any, where: dict[str, str]) -> tuple[bytes, str]:
            if not where["Key"]:
                raise FileNotFoundError(f"{self} is a bucket, not a file")
            response = client.get_object(**where)
            return response["Body"].read(), response["ETag"]

        found: tuple[bytes, str] = self._request("read", name, get)
        return found

    def _put(self, name: str, data: bytes, **condition: str) -> None:
        self._request(
            "write", name, lambda client, where: client.put_object(Body=data, **where, **condition)
        )

    def _page(self, **query: Any) -> Any:
        return s3_client.request(
            "list", str(self), lambda client: client.list_objects_v2(Bucket=self.bucket, **query)
        )

    def _request(self, verb: str, name: str, send: Callable[[Any, dict[str, str]], Any]) -> Any:
        where = {"Bucket": self.bucket, "Key": self._key(name)}
        return s3_client.request(verb, str(self / name), lambda client: send(client, where))


def _unpickle(bucket: str, prefix: str, answered: bool) -> S3Folder:
    if answered:
        s3_client.note_answer()
    return S3Folder(bucket, prefix)
