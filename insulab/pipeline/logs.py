"""Log files in a run's folder, on disk or S3."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO

from insulab.errors import InsulabError
from insulab.store.files import Folder

_UPLOAD_SECONDS = 10


@contextmanager
def open_log(run: Folder, name: str) -> Iterator[TextIO]:
    """`logs/<name>`, to append to. S3 cannot append, so there a local copy is sent now and then."""
    folder = run / "logs"
    if folder.local:
        folder.local.mkdir(exist_ok=True)
        with _appending(folder.local / name) as log:
            yield log
        return

    with TemporaryDirectory(prefix="insulab-") as scratch:
        copy, closing = Path(scratch, name), threading.Event()
        copy.write_bytes(folder.read_or_none(name) or b"")

        def keep_uploading() -> None:
            sent, last = copy.stat().st_size, False
            while not last:
                last = closing.wait(_UPLOAD_SECONDS)
                with suppress(InsulabError, FileNotFoundError):  # no log is worth a run
                    if len(text := copy.read_bytes()) > sent:
                        folder.write(name, text)
                        sent = len(text)

        uploader = threading.Thread(target=keep_uploading, name="log", daemon=True)
        uploader.start()
        try:
            with _appending(copy) as log:
                yield log
        finally:
            closing.set()
            uploader.join(_UPLOAD_SECONDS)


@contextmanager
def _appending(path: Path) -> Iterator[TextIO]:
    log = path.open("a", buffering=1, encoding="utf-8", errors="replace")
    try:
        yield log
    finally:
        with suppress(OSError):  # a full disk is reported by whatever it stopped
            log.close()
