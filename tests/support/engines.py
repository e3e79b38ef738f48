"""PostgreSQL and S3 for the tests that take them. `.ci/run` starts both, and says where they are."""

import os
import uuid

import pytest


@pytest.fixture
def postgres():
    """The URL of a new, empty database."""
    if not (url := os.environ.get("VENDSIGHT_TEST_POSTGRES")):
        pytest.skip("needs a PostgreSQL server: set VENDSIGHT_TEST_POSTGRES to its URL")
    import psycopg

    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{url.rpartition('/')[0]}/{name}"


@pytest.fixture
def bucket(monkeypatch):
    if not (endpoint := os.environ.get("VENDSIGHT_TEST_S3")):
        pytest.skip("needs an S3 server with a bucket `vendsight`: set VENDSIGHT_TEST_S3 to its loopback URL")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test-secret")
    return f"s3://vendsight/{uuid.uuid4().hex}?endpoint={endpoint}"


@pytest.fixture(params=["embedded", "postgres+s3"])
def engines(request):
    """Server settings for each kind of storage."""
    if request.param == "embedded":
        return {}
    return {"database": request.getfixturevalue("postgres"), "blobs": request.getfixturevalue("bucket")}
