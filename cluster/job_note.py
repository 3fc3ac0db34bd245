"""The note in a run's folder that says which job, on which cluster, was last submitted for it."""

import hashlib
from dataclasses import asdict, dataclass
from typing import Self
from urllib.parse import urlsplit

import platformdirs

from insulab.errors import InputError
from insulab.store.files import Folder, open_folder

_NAME = "job.json"


@dataclass(frozen=True)
class JobNote:
    address: str
    job: str

    @classmethod
    def read(cls, run: Folder) -> Self | None:
        try:
            note = run.read_json(_NAME)
            return cls(str(note["address"]), str(note["job"]))
        except FileNotFoundError:
            return None
        except (KeyError, TypeError):
            raise InputError(f"{run / _NAME} does not name a job. Delete it.") from None

    def write(self, run: Folder) -> None:
        self._receipt().write("", b"")
        run.write_json(_NAME, asdict(self))

    def is_from_here(self) -> bool:
        """Whether this user submitted the job. If not, its address must not get the user's token:
        anyone who can write to a run's folder can put an address there.
        """
        return self._receipt().exists("")

    def _receipt(self) -> Folder:
        name = hashlib.sha256(f"{self.address} {self.job}".encode()).hexdigest()[:32]
        return open_folder(platformdirs.user_state_path("insulab") / "jobs" / name)


def jobs_address(text: str) -> str:
    """A dashboard's address in its plain form. The message omits it, in case it holds a secret."""
    try:
        url = urlsplit(text if "://" in text else f"http://{text}")
        is_plain = url.port != 0 and not ("@" in url.netloc or url.query or url.fragment)
        if url.scheme in ("http", "https") and url.hostname and is_plain and text != "auto":
            return url.geturl().rstrip("/")
    except ValueError:
        pass
    raise InputError(
        "--address must be the cluster's dashboard, such as http://127.0.0.1:8265. "
        "A token goes in RAY_AUTH_TOKEN, not in the address."
    )
