"""s3fs, with one-line errors that name the object and the remedy."""

from errno import EACCES
from typing import Any

from botocore.exceptions import BotoCoreError, NoCredentialsError  # type: ignore[import-untyped]
from s3fs import S3FileSystem  # type: ignore[import-untyped]

from pipeline.errors import StorageError

CREDENTIALS_HINT = (
    "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE. For a public bucket, set AWS_NO_SIGN_REQUEST=YES."
)


class ErrorMappingS3FileSystem(S3FileSystem):  # type: ignore[misc]
    """s3fs passes botocore's exceptions through, and those are not `OSError`s."""

    async def _call_s3(self, method: str, *arguments: Any, **parameters: Any) -> Any:
        url = f"s3://{parameters.get('Bucket', '')}/{parameters.get('Key', parameters.get('Prefix', ''))}".rstrip("/")
        try:
            return await super()._call_s3(method, *arguments, **parameters)
        except NoCredentialsError:
            raise StorageError(f"{url}: no AWS credentials were found. {CREDENTIALS_HINT}") from None
        except PermissionError as error:
            raise PermissionError(EACCES, f"{str(error).rstrip('.')}. {CREDENTIALS_HINT}", url) from error.__cause__
        except (BotoCoreError, TimeoutError) as error:
            cause = " ".join(str(error).split()) or type(error).__name__
            raise StorageError(f"{url}: the S3 request failed ({cause})") from None
