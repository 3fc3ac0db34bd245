"""A real S3 server on loopback: MinIO when it is on PATH, else moto's."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress

import boto3
import pytest
from botocore.exceptions import ClientError


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class S3Server:
    key = "insulab-test"
    secret = "planted-dummy-secret-7f3a9c1e"

    def __init__(self, folder):
        self.folder = folder
        self.is_minio = shutil.which("minio") is not None  # moto accepts any credentials
        self.port = _free_port()
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.environment = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }

    def start(self):
        if self.is_minio:
            command = ["minio", "server", "data", "--address", f"127.0.0.1:{self.port}"]
            command += ["--certs-dir", "certs"]
        else:
            command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(self.port)]
        settings = {
            "MINIO_ROOT_USER": self.key,
            "MINIO_ROOT_PASSWORD": self.secret,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        with (self.folder / "server.log").open("ab") as log:
            self._process = subprocess.Popen(
                command, cwd=self.folder, env=os.environ | settings, stdout=log, stderr=log
            )
        deadline = time.monotonic() + 60
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.05)
        self.stop()
        pytest.fail(f"The S3 server did not start:\n{(self.folder / 'server.log').read_text()}")

    def stop(self):
        self._process.kill()
        self._process.wait()

    @contextmanager
    def away(self):
        """An outage. MinIO is killed and restarted; moto, whose data is in memory, is frozen."""
        if self.is_minio:
            self.stop()
        else:
            self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            if self.is_minio:
                self.start()
            else:
                self._process.send_signal(signal.SIGCONT)

    def new_bucket(self):
        client = boto3.client(
            "s3",
            endpoint_url=self.endpoint,
            region_name="us-east-1",
            aws_access_key_id=self.key,
            aws_secret_access_key=self.secret,
        )
        name = f"test-{uuid.uuid4().hex[:12]}"
        with suppress(ClientError):  # MinIO opens its port a moment before it is ready
            client.list_buckets()
        client.create_bucket(Bucket=name)
        return f"s3://{name}"


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    server = S3Server(tmp_path_factory.mktemp("s3"))
    server.start()
    yield server
    server.stop()


@pytest.fixture
def s3_bucket(s3_server, monkeypatch):
    """An empty "s3://bucket", with the AWS settings of this process pointing at it."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in s3_server.environment.items():
        monkeypatch.setenv(name, value)
    return s3_server.new_bucket()


@pytest.fixture
def closed_port():
    """A loopback port that refuses connections, and that nothing else can take meanwhile."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]
