import pytest

from pipeline.io.locations import Directory
from pipeline.io.outputs import create_output
from pipeline.io.s3 import ErrorMappingS3FileSystem
from tests.factories import find_free_port

pytestmark = pytest.mark.faults


@pytest.fixture
def set_aws_variables(monkeypatch, tmp_path):
    """Return a function that changes the environment for new S3 clients. A value of None removes the variable."""

    def set_variables(**variables):
        isolation = {"AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "none"), "AWS_CONFIG_FILE": str(tmp_path / "none")}
        for name, value in (isolation | {"AWS_EC2_METADATA_DISABLED": "true"} | variables).items():
            monkeypatch.delenv(name, raising=False)
            if value is not None:
                monkeypatch.setenv(name, value)
        ErrorMappingS3FileSystem.clear_instance_cache()

    yield set_variables
    ErrorMappingS3FileSystem.clear_instance_cache()


def test_missing_credentials_give_one_line_error(cli, bucket, set_aws_variables):
    set_aws_variables(AWS_ACCESS_KEY_ID=None, AWS_SECRET_ACCESS_KEY=None)
    result = cli("info", bucket)
    (line,) = result.err.splitlines()
    assert result.status == 1
    assert line.startswith(f"error: {bucket}") and "no AWS credentials" in line and "AWS_NO_SIGN_REQUEST=YES" in line


def test_unreachable_endpoint_gives_one_line_error(cli, set_aws_variables):
    endpoint = f"http://127.0.0.1:{find_free_port()}"
    set_aws_variables(AWS_ENDPOINT_URL=endpoint, AWS_MAX_ATTEMPTS="1")
    result = cli("info", "s3://bucket/store")
    (line,) = result.err.splitlines()
    assert result.status == 1
    assert line.startswith("error: s3://bucket/store") and endpoint in line


def test_anonymous_mode_reads_only_public_objects(s3, bucket, set_aws_variables):
    s3.pipe_file(f"{bucket}/public", b"content", ACL="public-read")
    s3.pipe_file(f"{bucket}/private", b"content")
    set_aws_variables(AWS_ACCESS_KEY_ID=None, AWS_SECRET_ACCESS_KEY=None, AWS_NO_SIGN_REQUEST="YES")
    assert Directory(bucket).read_bytes("public") == b"content"
    with pytest.raises(PermissionError, match=f"AWS_PROFILE.*{bucket}/private"):
        Directory(bucket).read_bytes("private")


def test_directory_created_in_console_is_empty(s3, bucket):
    bucket_name, _, key = bucket.removeprefix("s3://").partition("/")
    s3.call_s3("put_object", Bucket=bucket_name, Key=f"{key}/", Body=b"")
    directory = Directory(bucket)
    assert (directory.list_names(), directory.list_sizes()) == ([], {})
    with create_output(bucket, replace=False) as path:
        path.mkdir()
        (path / "a").write_text("content")
    assert directory.list_sizes() == {"a": len("content")}


def test_output_directory_is_uploaded_to_new_prefix(bucket):
    with create_output(bucket, replace=False) as path:
        (path / "a").mkdir(parents=True)
        (path / "a/b").write_text("content")
    assert Directory(bucket).list_sizes() == {"a/b": len("content")}
