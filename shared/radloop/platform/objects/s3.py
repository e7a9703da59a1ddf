"""Plain S3 calls only, so that any compatible store will do."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from io import BytesIO
from urllib.parse import urlsplit

import urllib3
from minio import Minio
from minio.error import MinioException, S3Error

from radloop.errors import NotFound, StoreUnavailable
from radloop.platform.settings import Settings


class S3Store:
    def __init__(self, url: str, settings: Settings) -> None:
        address = urlsplit(url)
        self._bucket = settings.s3_bucket
        self._client = Minio(
            address.netloc,
            access_key=settings.s3_access_key,
            secret_key=settings.s3_secret_key.get_secret_value(),
            secure=address.scheme == "https",
            region=settings.s3_region,
            # The client's own default would hold a reader's request for five minutes.
            http_client=urllib3.PoolManager(
                maxsize=32,
                timeout=urllib3.Timeout(connect=5, read=60),
                retries=urllib3.Retry(total=2, backoff_factor=0.2, status_forcelist=[500, 502, 503, 504]),
            ),
        )

    def prepare(self) -> None:
        with _store_errors():
            if not self._client.bucket_exists(self._bucket):
                self._client.make_bucket(self._bucket)

    def check(self) -> None:
        with _store_errors():
            if not self._client.bucket_exists(self._bucket):
                raise StoreUnavailable("The bucket is missing; run `radloop migrate`.")

    def put(self, key: str, data: bytes) -> None:
        with _store_errors():
            self._client.put_object(self._bucket, key, BytesIO(data), len(data), part_size=64 * 2**20)

    def get(self, key: str) -> bytes:
        with _store_errors():
            return self._client.get_object(self._bucket, key).data

    def stream(self, key: str) -> Iterator[bytes]:
        with _store_errors():
            return self._client.get_object(self._bucket, key).stream(2**20)

    def delete(self, key: str) -> None:
        with _store_errors():
            self._client.remove_object(self._bucket, key)

    def list(self, folder: str) -> Iterator[tuple[str, datetime]]:
        with _store_errors():
            for entry in self._client.list_objects(self._bucket, prefix=f"{folder}/", recursive=True):
                if entry.object_name and entry.last_modified:
                    yield entry.object_name, entry.last_modified


@contextmanager
def _store_errors() -> Iterator[None]:
    try:
        yield
    except S3Error as error:
        if error.code == "NoSuchKey":
            raise NotFound(f"The stored object {error.object_name} is missing.") from None
        if error.code == "XMinioStorageFull":
            raise StoreUnavailable("The object store is full.") from error
        raise StoreUnavailable(f"The object store refused the request: {error.code}.") from error
    except (MinioException, urllib3.exceptions.HTTPError) as error:
        raise StoreUnavailable("The object store does not answer.") from error
