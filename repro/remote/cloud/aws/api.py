"""Calls to AWS, with errors that name their cause."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import boto3
import botocore.loaders
import botocore.session
from botocore import exceptions as aws
from botocore.config import Config
from botocore.parsers import ResponseParserError

from repro.errors import MachineFailure
from repro.remote.store import KEYS, code_of

_LOADER = botocore.loaders.create_loader()


class AwsFailure(MachineFailure):
    def __init__(self, reason: str, remedy: str | None, code: str = "", *, passing: bool = False) -> None:
        super().__init__(reason, remedy)
        self.code = code
        self.passing = passing
        """Whether the same request may succeed in a moment."""


def session() -> Any:
    """A new session, which shares the service descriptions that earlier ones have read: reading is most of its cost."""
    core = botocore.session.get_session()
    core.register_component("data_loader", _LOADER)
    return boto3.Session(botocore_session=core)


class Service:
    def __init__(self, name: str, region: str | None = None, *, tries: int = 8) -> None:
        self.name = name
        config = Config(retries={"mode": "standard", "total_max_attempts": tries}, connect_timeout=10)
        with self._explained("connect"):
            self._client = session().client(name, region_name=region, config=config)
        self.region = str(self._client.meta.region_name)

    def call(self, operation: str, **request: Any) -> Any:
        with self._explained(operation):
            return getattr(self._client, operation)(**request)

    def every(self, operation: str, key: str, **request: Any) -> list[Any]:
        """The items of every page."""
        with self._explained(operation):
            return [item for page in self._client.get_paginator(operation).paginate(**request) for item in page[key]]

    @contextmanager
    def _explained(self, operation: str) -> Iterator[None]:
        head = f"AWS {self.name} {operation} failed"
        try:
            yield
        except aws.ClientError as error:
            code, status = code_of(error), error.response["ResponseMetadata"].get("HTTPStatusCode", 0)
            message = (error.response["Error"].get("Message") or "no message").rstrip(".")
            denied = status == 403 or "AccessDenied" in code
            remedy = "Check your credentials, and attach the stack's UserPolicies to them." if denied else None
            passing = status >= 500 or status == 429
            raise AwsFailure(f"{head}: {message} ({code}).", remedy, code, passing=passing) from error
        except aws.NoRegionError as error:
            raise AwsFailure("No AWS region is set.", "Set AWS_DEFAULT_REGION, or AWS_PROFILE.") from error
        except (aws.NoCredentialsError, aws.PartialCredentialsError) as error:
            raise AwsFailure("No AWS credentials were found.", KEYS) from error
        except ResponseParserError as error:
            raise AwsFailure(f"{head}: its answer cannot be read.", "Check the endpoint and any proxy.") from error
        except aws.BotoCoreError as error:
            passing = isinstance(error, aws.ConnectionError | aws.HTTPClientError)
            raise AwsFailure(f"{head}: {str(error).rstrip('.')}.", None, passing=passing) from error
