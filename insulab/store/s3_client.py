"""Requests to S3: one client per process, patience with outages, and errors in plain words."""

import errno
import functools
import os
import random
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import urlsplit

import boto3
from botocore import exceptions
from botocore.config import Config

from insulab.errors import InputError, InsulabError
from insulab.progress import say

T = TypeVar("T")

OUTAGE_SECONDS = 120.0  # how long to wait for a server that has answered before
FIRST_CONTACT_SECONDS = 2.0  # and for one that has not: its address is probably wrong

_CREDENTIALS = "Check AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
_REJECTED = f"the credentials were rejected. {_CREDENTIALS}"
_WRONG_REGION = "the bucket is in another region. Set AWS_DEFAULT_REGION to it."
_WRONG_INPUT = {
    "NoSuchBucket": "the bucket does not exist. Create it, or correct its name.",
    "InvalidBucketName": "that is not a valid bucket name. Correct it.",
    "InvalidAccessKeyId": _REJECTED,
    "InvalidToken": _REJECTED,
    "InvalidTokenId": _REJECTED,
    "SignatureDoesNotMatch": _REJECTED,
    "ExpiredToken": "the credentials have expired. Renew them and run the same command again.",
    "AccessDenied": "access is denied. Allow these credentials to list, get, put and delete there.",
    "InvalidObjectState": "it is archived. Restore it to a storage class that can be read.",
    "KeyTooLongError": "S3 allows a name 1,024 bytes. Shorten it.",
    "AuthorizationHeaderMalformed": _WRONG_REGION,
    "PermanentRedirect": _WRONG_REGION,
}
_FULL = {"XMinioStorageFull", "XMinioAdminBucketQuotaExceeded", "QuotaExceeded"}
_TRY_AGAIN = {"RequestTimeout", "ConditionalRequestConflict", "OperationAborted"}
_NO_ANSWER = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    exceptions.FlexibleChecksumError,
)

_Settings = tuple[tuple[str, str], ...]
_answered: set[_Settings] = set()


class ConditionFailed(Exception):
    """The object was not as a conditional write expected."""


def has_answered() -> bool:
    # Ray sets this variable in its workers. Their driver has been answered, or they had no work.
    return "RAY_JOB_ID" in os.environ or _settings() in _answered


def note_answer() -> None:
    """From now on, silence from this server is an outage rather than a wrong address."""
    _answered.add(_settings())


def request(verb: str, url: str, send: Callable[[Any], T]) -> T:
    """Call `send(client)` until it gets an answer. `verb` and `url` are for messages.

    Messages never quote the server or botocore, whose texts can hold a credential.
    """
    failed = f"Cannot {verb} {url}"
    client = _client(failed)
    first_failure, pause, told = None, 0.1, False
    while True:
        try:
            result = send(client)
        except exceptions.ClientError as error:
            if refusal := _refusal(error.response, failed, url):
                note_answer()
                if isinstance(refusal, InputError):  # so that mended credentials are read anew
                    _new_client.cache_clear()
                raise refusal from None
        except _NO_ANSWER as error:
            if isinstance(error, exceptions.SSLError) and not has_answered():
                raise InputError(
                    f"{failed}: no trusted connection to {_address(client)}. "
                    "Check AWS_ENDPOINT_URL and AWS_CA_BUNDLE."
                ) from None
        except exceptions.ParamValidationError:
            raise InputError(f"{failed}: {_WRONG_INPUT['InvalidBucketName']}") from None
        except exceptions.BotoCoreError as error:
            _new_client.cache_clear()
            raise _bad_settings(failed, error) from None
        except RuntimeError as error:  # botocore has no class for this one
            if "expired" not in str(error):
                raise
            raise InputError(f"{failed}: {_WRONG_INPUT['ExpiredToken']}") from None
        else:
            note_answer()
            return result

        first_failure = first_failure or time.monotonic()
        waited = time.monotonic() - first_failure
        if not has_answered() and waited >= FIRST_CONTACT_SECONDS:
            raise InputError(
                f"{failed}: {_address(client)} does not answer. "
                "Check AWS_ENDPOINT_URL and the network."
            )
        if waited >= OUTAGE_SECONDS:
            raise InsulabError(
                f"{failed}: {_address(client)} has been away for {waited:.0f} s. "
                "When it is back, run the same command again."
            )
        if waited > 5 and not told:
            told = True
            say(f"{_address(client)} is away. Waiting up to {OUTAGE_SECONDS:.0f} s to {verb} {url}")
        time.sleep(pause * random.SystemRandom().uniform(0.5, 1))  # leaves seeded draws alone
        pause = min(2 * pause, 2.0)


def _refusal(response: dict[str, Any], failed: str, url: str) -> Exception | None:
    """What to raise for an error response, or None when it is worth asking again."""
    code, status = response["Error"].get("Code"), response["ResponseMetadata"]["HTTPStatusCode"]
    if code == "NoSuchKey":
        return FileNotFoundError(errno.ENOENT, "No such file", url)
    if code == "PreconditionFailed":
        return ConditionFailed()
    if code in _WRONG_INPUT:
        return InputError(f"{failed}: {_WRONG_INPUT[code]}")
    if code in _FULL or status == 507:
        return InsulabError(
            f"{failed}: the storage is full. Free some space and run the same command again."
        )
    if code in _TRY_AGAIN or status in (429, 500, 502, 503, 504):
        return None
    return InsulabError(
        f"{failed}: the server answered {status} ({code}). Check that AWS_ENDPOINT_URL, if set, "
        "names an S3 server, and that this machine's clock is right."
    )


def _bad_settings(failed: str, error: Exception) -> InputError:
    if isinstance(error, exceptions.NoCredentialsError | exceptions.PartialCredentialsError):
        return InputError(f"{failed}: no complete AWS credentials were found. {_CREDENTIALS}")
    return InputError(
        f"{failed}: the AWS settings cannot be used ({type(error).__name__}). "
        "Check AWS_PROFILE and AWS_ENDPOINT_URL, or sign in again."
    )


def _address(client: Any) -> str:
    return str(urlsplit(client.meta.endpoint_url).netloc.rpartition("@")[2])


def _settings() -> _Settings:
    return tuple(sorted((key, os.environ[key]) for key in os.environ if key.startswith("AWS_")))


def _client(failed: str) -> Any:
    pid = os.getpid()  # a forked child must share neither its parent's sockets nor its lock
    try:
        with _creating.setdefault(pid, threading.Lock()):
            return _new_client(pid, _settings())
    except (exceptions.BotoCoreError, ValueError) as error:
        raise _bad_settings(failed, error) from None


_creating: dict[int, threading.Lock] = {}


@functools.lru_cache(maxsize=4)
def _new_client(pid: int, settings: _Settings) -> Any:
    """The arguments are only the cache's key: boto3 reads the settings for itself."""
    config = Config(
        connect_timeout=5,
        read_timeout=20,
        max_pool_connections=64,
        retries={"mode": "standard", "total_max_attempts": 1},
    )
    return boto3.Session().client("s3", config=config)
