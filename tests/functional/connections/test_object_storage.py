"""Files on MinIO, served on loopback. Its listings have milliseconds, and its answers about one file do not."""

import os
import shutil
import subprocess
from contextlib import suppress

import pytest
import requests

from scripts.thrift_server import free_port
from tests.support.files import from_files
from tests.support.processes import eventually
from tests.support.project import DBT, Project

pytestmark = pytest.mark.long
ACCESS_KEY, SECRET_KEY = "made-up-access-key", "made-up-secret-key"


def is_ready(address):
    with suppress(requests.ConnectionError):
        return requests.get(f"http://{address}/minio/health/cluster", timeout=5).ok
    return False


@pytest.fixture
def storage(tmp_path_factory, pytestconfig):
    # It comes with the `long` extra only.
    import boto3

    address, folder = f"127.0.0.1:{free_port()}", tmp_path_factory.mktemp("minio")
    program = shutil.which("minio") or pytestconfig.rootpath / ".minio/bin/minio"
    settings = {"ROOT_USER": ACCESS_KEY, "ROOT_PASSWORD": SECRET_KEY, "UPDATE": "off", "BROWSER": "off"}
    server = subprocess.Popen(
        [program, "server", "--quiet", "--address", address, "--certs-dir", folder / "certs", folder / "data"],
        env=os.environ | {f"MINIO_{key}": value for key, value in settings.items()},
    )
    try:
        login = {"aws_access_key_id": ACCESS_KEY, "aws_secret_access_key": SECRET_KEY, "region_name": "us-east-1"}
        client = boto3.client("s3", endpoint_url=f"http://{address}", **login)
        eventually(lambda: is_ready(address))
        client.create_bucket(Bucket="landing")
        yield client
    finally:
        server.terminate()
        server.wait()


def test_files_load_through_s3a_and_no_log_holds_the_credentials(storage, tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_ACCESS_KEY", ACCESS_KEY)
    monkeypatch.setenv("TEST_SECRET_KEY", SECRET_KEY)
    s3a = {
        "endpoint": storage.meta.endpoint_url,
        "endpoint.region": "us-east-1",
        "path.style.access": "true",
        # The default chain of providers would go on to ask a cloud's metadata service.
        "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        "access.key": "{{ env_var('TEST_ACCESS_KEY') }}",
        "secret.key": "{{ env_var('TEST_SECRET_KEY') }}",
    }
    settings = {f"spark.hadoop.fs.s3a.{key}": value for key, value in s3a.items()}
    settings["spark.jars.packages"] = "org.apache.hadoop:hadoop-aws:3.5.0"
    project = Project(tmp_path, "stored", {"server_side_parameters": settings})
    project.models(loaded=from_files("'s3a://landing/orders'", columns="id, day, _metadata.file_name"))
    project.write(
        "tests/expected.sql",
        "select 1 from {{ ref('loaded') }} having sort_array(collect_list(concat_ws('/', id, day, file_name))) "
        "<> array('1/2024-01-01/a b.csv', '2/2024-01-02/b+c.csv')",
    )

    def dbt(*arguments):
        return subprocess.run([DBT, *arguments], cwd=tmp_path, capture_output=True, text=True).stdout

    storage.put_object(Bucket="landing", Key="orders/day=2024-01-01/a b.csv", Body=b"id\n1\n")
    first = dbt("run", "--debug")
    assert "first build, +1 row from 1 file" in first
    storage.put_object(Bucket="landing", Key="orders/day=2024-01-02/b+c.csv", Body=b"ID\n2\n")
    project.models(missing=from_files("'s3a://no-such-bucket/orders'"))
    second = dbt("build", "--debug")
    assert "incremental: +1 row from 1 file" in second
    assert "PASS=2 WARN=0 ERROR=1" in second
    assert "changed after" not in second

    # The guard finds both files to be the ones that were loaded, until one is not.
    assert "full refresh, +2 rows from 2 files" in dbt("run", "-s", "loaded", "--full-refresh")
    storage.put_object(Bucket="landing", Key="orders/day=2024-01-02/b+c.csv", Body=b"ID\n3\n")
    assert "earlier versions of files (1)" in dbt("run", "-s", "loaded", "--full-refresh")

    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    for text in (first.encode(), second.encode(), dbt("debug").encode(), *written):
        assert ACCESS_KEY.encode() not in text
        assert SECRET_KEY.encode() not in text
