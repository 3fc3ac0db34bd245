import pickle
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import boto3
import pytest
from botocore.exceptions import ClientError

from insulab.errors import InputError, InsulabError
from insulab.store import s3_client
from insulab.store.files import open_folder


@pytest.fixture(autouse=True)
def quick_first_contact(monkeypatch):
    monkeypatch.setattr(s3_client, "FIRST_CONTACT_SECONDS", 0.05)


@pytest.fixture
def minio(s3_server):
    if not s3_server.is_minio:
        pytest.skip("needs MinIO")


@contextmanager
def altering(operation, change):
    """Change the parameters of requests on their way to the server."""
    events, event = s3_client._client("").meta.events, f"provide-client-params.s3.{operation}"
    events.register(event, change)
    try:
        yield
    finally:
        events.unregister(event, change)


def assert_every_use_is_refused(location, message, secret):
    folder = open_folder(location)
    uses = [folder.read, folder.exists, folder.list, folder.delete, lambda n: folder.write(n, b"")]
    for use in uses:
        with pytest.raises(InputError, match=message) as error:
            use("a")
        assert location in str(error.value)
        assert secret not in "".join(traceback.format_exception(error.value))


def test_a_missing_bucket(s3_bucket, s3_server):
    assert_every_use_is_refused(f"{s3_bucket}-absent/runs", "does not exist", s3_server.secret)


@pytest.mark.parametrize("setting", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
def test_wrong_credentials(s3_bucket, minio, monkeypatch, setting):
    monkeypatch.setenv(setting, "mistyped")
    assert_every_use_is_refused(s3_bucket, "credentials were rejected", "mistyped")


def test_credentials_that_cannot_be_sent(s3_bucket, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "mistyped\nacross lines")
    assert_every_use_is_refused(s3_bucket, "AWS", "mistyped")


@pytest.mark.parametrize("unset", [[], ["AWS_ACCESS_KEY_ID"]])
def test_missing_credentials(s3_bucket, s3_server, monkeypatch, unset):
    for name in ["AWS_SECRET_ACCESS_KEY", *unset]:
        monkeypatch.delenv(name)
    assert_every_use_is_refused(s3_bucket, "no complete AWS credentials", s3_server.secret)


def test_an_unknown_profile(s3_bucket, s3_server, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "absent")
    assert_every_use_is_refused(s3_bucket, "ProfileNotFound", s3_server.secret)


def test_an_unreachable_endpoint(s3_bucket, monkeypatch, closed_port):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://user:mistyped@127.0.0.1:{closed_port}")
    assert_every_use_is_refused(s3_bucket, f" 127.0.0.1:{closed_port} does not answer", "mistyped")


def test_no_permission(s3_bucket, minio, monkeypatch):
    read_only = (
        '{"Version": "2012-10-17", "Statement": '
        '[{"Effect": "Allow", "Action": ["s3:GetObject"], "Resource": ["arn:aws:s3:::*"]}]}'
    )
    role = {"RoleArn": "arn:aws:iam::000000000000:role/reader", "RoleSessionName": "reader"}
    keys = boto3.Session().client("sts").assume_role(**role, Policy=read_only)["Credentials"]
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", keys["AccessKeyId"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", keys["SecretAccessKey"])
    monkeypatch.setenv("AWS_SESSION_TOKEN", keys["SessionToken"])
    with pytest.raises(InputError, match="access is denied"):
        open_folder(s3_bucket).check_writable()


def test_a_profile_gives_the_credentials(s3_bucket, s3_server, monkeypatch, tmp_path):
    (tmp_path / "credentials").write_text(
        f"[lab]\naws_access_key_id={s3_server.key}\naws_secret_access_key={s3_server.secret}\n"
    )
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv("AWS_PROFILE", "lab")
    open_folder(s3_bucket).write("a", b"1")
    assert open_folder(s3_bucket).read("a") == b"1"


def test_full_storage_is_named_at_once(s3_bucket):
    def send(client):
        answer = {"Error": {"Code": "Full"}, "ResponseMetadata": {"HTTPStatusCode": 507}}
        raise ClientError(answer, "PutObject")

    with pytest.raises(InsulabError, match="the storage is full"):
        s3_client.request("write", s3_bucket, send)


def test_listing_turns_pages_and_skips_folder_markers(s3_bucket):
    folder = open_folder(s3_bucket)
    for name in "abcde":
        folder.write(name, b"")
    s3_client._client("").put_object(Bucket=folder.bucket, Key="marker/")
    with altering("ListObjectsV2", lambda params, **_: params.update(MaxKeys=2)):
        assert [entry.name for entry in folder.list()] == list("abcde")


def test_an_outage_is_ridden_out_even_by_a_new_process(s3_bucket, s3_server, python):
    folder = open_folder(s3_bucket)
    folder.write("a", b"kept")
    script = """
        import pickle, sys
        from insulab.store import s3_client
        s3_client.FIRST_CONTACT_SECONDS = 0
        folder = pickle.loads(bytes.fromhex(sys.argv[1]))
        s3_client._client("")
        print(flush=True)
        print(folder.read("a"))
    """
    with ThreadPoolExecutor() as pool, s3_server.away():
        worker = python(script, pickle.dumps(folder).hex())
        writing = pool.submit(folder.write, "b", b"late")
        worker.stdout.readline()
        time.sleep(0.5)
        assert not writing.done()
    writing.result()
    assert folder.read("b") == b"late"
    assert worker.stdout.read() == "b'kept'\n"


def test_a_server_that_ignores_conditions_fails_the_write_check(s3_bucket):
    def drop_the_condition(params, **_):
        params.pop("IfNoneMatch", None)

    with altering("PutObject", drop_the_condition), pytest.raises(InputError, match="conditional"):
        open_folder(s3_bucket).check_writable()


def test_a_lasting_outage_is_not_blamed_on_the_user(s3_bucket, s3_server, minio, monkeypatch):
    folder = open_folder(s3_bucket)
    folder.write("a", b"kept")
    with monkeypatch.context() as patch, s3_server.away():
        patch.setattr(s3_client, "OUTAGE_SECONDS", 0.2)
        with pytest.raises(InsulabError, match="has been away") as error:
            folder.read("a")
    assert not isinstance(error.value, InputError)
    assert folder.read("a") == b"kept"


def test_expired_credentials(s3_bucket, monkeypatch):
    monkeypatch.setenv("AWS_CREDENTIAL_EXPIRATION", "2020-01-01T00:00:00Z")
    with pytest.raises(InputError, match="expired"):
        open_folder(s3_bucket).list()
