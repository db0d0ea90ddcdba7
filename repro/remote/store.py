"""A prefix on S3 or a compatible store, with retries and errors that name their cause."""

import base64
import hashlib
import io
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import boto3
from botocore import exceptions as aws
from botocore.config import Config
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_random_exponential

from repro.errors import BadInput, MachineFailure
from repro.files import draft_beside

AGAIN = "Run the command again: what was stored is not sent twice."
KEYS = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
ENDPOINT = "Check the network, and AWS_ENDPOINT_URL if the store is not AWS."

_DENIED = ("access is denied", "The key needs s3:GetObject, s3:PutObject and s3:ListBucket on the prefix.")
_THROTTLED = ("the store is throttling requests, and retries did not help", AGAIN)
_BY_CODE = {
    "AccessDenied": _DENIED,
    "403": _DENIED,
    "InvalidAccessKeyId": ("the store does not know the access key", KEYS),
    "SignatureDoesNotMatch": ("the secret key is wrong", KEYS),
    "ExpiredToken": ("the credentials have expired", "Log in again."),
    "InvalidToken": ("the session token is not valid", "Log in again, or unset AWS_SESSION_TOKEN."),
    "RequestTimeTooSkewed": ("this machine's clock is too far from the store's", "Set the clock."),
    "SlowDown": _THROTTLED,
    "TooManyRequests": _THROTTLED,
    "429": _THROTTLED,
    "503": _THROTTLED,
    "NotImplemented": ("the store lacks a feature that is needed", "It must support writes with If-None-Match."),
}


def code_of(error: Any) -> str:
    return str(error.response.get("Error", {}).get("Code", ""))


def explain(error: Any, bucket: str, endpoint: str) -> tuple[str, str]:
    """The cause, as a clause, and the remedy."""
    if isinstance(error, aws.ClientError):
        code = code_of(error)
        if code == "NoSuchBucket":
            return f"the bucket '{bucket}' does not exist at {endpoint}", "Create it, or check its name."
        message = error.response.get("Error", {}).get("Message") or "no message"
        return _BY_CODE.get(code, (f"the store answered {code} ({message.rstrip('.')})", AGAIN))
    if isinstance(error, aws.NoCredentialsError | aws.PartialCredentialsError):
        return "no credentials were found", KEYS
    if isinstance(error, aws.SSLError):
        return f"the certificate of {endpoint} is not trusted", "Name its authority's file in AWS_CA_BUNDLE."
    if isinstance(error, aws.ConnectionError):
        return f"{endpoint} does not answer", ENDPOINT
    if isinstance(error, aws.HTTPClientError | aws.IncompleteReadError):
        return f"the connection to {endpoint} was dropped, and retries did not help", AGAIN
    return str(error).rstrip("."), "Check your AWS settings."


ATTEMPTS = 5
CONNECTIONS = 16
CUT_OFF = (aws.ResponseStreamingError, aws.IncompleteReadError, aws.ReadTimeoutError)

T = TypeVar("T")
Content = bytes | Path


@dataclass(frozen=True)
class Keys:
    """The credentials in use."""

    secrets: tuple[str, ...]
    temporary: bool
    expires: datetime | None
    """None if they are permanent, or do not say."""


def parse_address(address: str) -> tuple[str, str]:
    """The bucket, and the prefix with no slash at either end."""
    match = re.fullmatch(r"(?i:s3)://([\w.-]{3,255})(?:/(.*))?", address.strip())
    parts = [part for part in (match[2] or "").split("/") if part] if match else []
    # A browser resolves dots in a link, which would then name another key than the one that was signed.
    if not match or {".", ".."} & set(parts):
        raise BadInput(f"'{address}' is not like s3://BUCKET/PREFIX.")
    return match[1], "/".join(parts)


class Store:
    """Keys are relative to the prefix. One store may be used from several threads."""

    def __init__(self, address: str, session: Any = None) -> None:
        self.bucket, self.prefix = parse_address(address)
        self.address = f"s3://{self.bucket}/{self.prefix}".rstrip("/")
        self._endpoint = "the store"
        with self._explained("reach", ""):
            self._session = session or boto3.Session()
            try:
                self._client = self._connect()
            except ValueError as error:
                raise BadInput(f"{error}.", "Give AWS_ENDPOINT_URL an address like https://host:port.") from error
        self._endpoint = self._client.meta.endpoint_url

    def put(self, key: str, content: Content, **headers: Any) -> None:
        """Write an object, over any that is there. `headers` are boto3's, such as ContentType."""
        with self._explained("write", key):
            self._put(key, content, headers)

    def put_if_absent(self, key: str, content: Content, **headers: Any) -> bool:
        """Write an object unless there is one. True if this call wrote it.

        False also when the answer to a write that succeeded was lost, and its retry found the object.
        """
        with self._explained("write", key):
            try:
                _retry(lambda: self._put(key, content, headers | {"IfNoneMatch": "*"}), _lost_race)
            except aws.ClientError as error:
                if code_of(error) != "PreconditionFailed":
                    raise
                return False
        return True

    def get(self, key: str) -> bytes | None:
        """An object's content; None if there is none."""
        content = io.BytesIO()
        return content.getvalue() if self._read(key, content) else None

    def download(self, key: str, path: Path) -> bool:
        """Copy an object to a file, which is whole or absent. False if there is no such object."""
        with draft_beside(path) as draft:
            with draft.open("wb") as stream:
                found = self._read(key, stream)
            if found:
                draft.replace(path)
            return found

    def metadata(self, key: str) -> dict[str, str] | None:
        """What an object was given as `Metadata`; None if there is no such object."""
        if key not in self.list(key):
            return None
        with self._explained("read", key):
            found = self._client.head_object(Bucket=self.bucket, Key=self.full(key))["Metadata"]
        return {name.lower(): value for name, value in found.items()}

    def list(self, start: str = "") -> dict[str, int]:
        """Every key that begins with `start`, in order, with its size."""
        with self._explained("list", start):
            pages = self._client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=self.full(start))
            found = [item for page in pages for item in page.get("Contents", [])]
        return dict(sorted((item["Key"].removeprefix(self.full("")), item["Size"]) for item in found))

    def presign(self, key: str, seconds: int) -> str:
        """A SigV4 link to one object. `repro.remote.links` knows how long one can last."""
        with self._explained("sign a link to", key):
            params = {"Bucket": self.bucket, "Key": self.full(key)}
            return str(self._signer.generate_presigned_url("get_object", Params=params, ExpiresIn=seconds))

    def credentials(self) -> Keys:
        with self._explained("reach", ""):
            source = self._session.get_credentials()
            if source is None:
                raise aws.NoCredentialsError
            frozen = source.get_frozen_credentials()
        # botocore has no public way to ask when credentials end.
        expires = getattr(source, "_expiry_time", None)
        return Keys(tuple(filter(None, (frozen.secret_key, frozen.token))), bool(frozen.token), expires)

    def full(self, key: str) -> str:
        """The key within the bucket."""
        return f"{self.prefix}/{key}" if self.prefix else key

    def _connect(self, region: str | None = None, **settings: Any) -> Any:
        config = Config(
            signature_version="s3v4",
            retries={"mode": "standard"},
            connect_timeout=10,
            max_pool_connections=CONNECTIONS,
            # Many compatible stores refuse the newer checksums. Every write carries Content-MD5 instead.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
            **settings,
        )
        return self._session.client("s3", region_name=region, config=config)

    @cached_property
    def _signer(self) -> Any:
        """boto3 follows a bucket to its region, but a link cannot: on AWS it must be signed for that region."""
        if not re.search(r"\.amazonaws\.com(\.cn)?$", self._endpoint):
            return self._client
        try:
            answer = self._client.head_bucket(Bucket=self.bucket)
        except aws.ClientError as error:
            answer = error.response
        region = answer["ResponseMetadata"]["HTTPHeaders"].get("x-amz-bucket-region")
        return self._connect(region, s3={"addressing_style": "virtual"})

    def _put(self, key: str, content: Content, headers: Mapping[str, Any]) -> None:
        with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as body:
            md5 = hashlib.file_digest(body, lambda: hashlib.md5(usedforsecurity=False)).digest()
            body.seek(0)
            checked = {"ContentMD5": base64.b64encode(md5).decode(), **headers}
            self._client.put_object(Bucket=self.bucket, Key=self.full(key), Body=body, **checked)

    def _read(self, key: str, into: BinaryIO) -> bool:
        def once() -> None:
            into.seek(0)
            into.truncate()
            into.writelines(self._client.get_object(Bucket=self.bucket, Key=self.full(key))["Body"].iter_chunks(2**20))

        with self._explained("read", key):
            try:
                # boto3 retries a request, but not a body that breaks off.
                _retry(once, lambda error: isinstance(error, CUT_OFF))
            except aws.ClientError as error:
                # To those who may not list the whole bucket, AWS can answer a missing key with a denial.
                code = code_of(error)
                if code == "NoSuchKey" or (code == "AccessDenied" and key not in self.list(key)):
                    return False
                raise
        return True

    @contextmanager
    def _explained(self, verb: str, key: str) -> Iterator[None]:
        try:
            yield
        except (aws.ClientError, aws.BotoCoreError) as error:
            cause, remedy = explain(error, self.bucket, self._endpoint)
            raise MachineFailure(f"Could not {verb} {f'{self.address}/{key}'.rstrip('/')}: {cause}.", remedy) from error


def _lost_race(error: BaseException) -> bool:
    return isinstance(error, aws.ClientError) and error.response["ResponseMetadata"].get("HTTPStatusCode") == 409


def _retry(action: Callable[[], T], passing: Callable[[BaseException], bool]) -> T:
    retrying = Retrying(
        stop=stop_after_attempt(ATTEMPTS),
        wait=wait_random_exponential(multiplier=0.1),
        retry=retry_if_exception(passing),
        reraise=True,
    )
    return retrying(action)
