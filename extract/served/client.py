"""Calls to a server. The key is known only here, and is taken out of whatever the server says."""

import os
import time
from collections.abc import Mapping
from typing import Any

from logitbook.extract.served.endpoint import Endpoint
from logitbook.extract.served.replies import Reply, parse_reply
from logitbook.store.errors import InputError, LogitbookError, require_package

_CONTENT_REFUSALS = ("content_filter", "content_policy_violation", "invalid_prompt")
_LONGEST_MESSAGE = 500
_GLANCE_SECONDS = 5


class UnavailableError(LogitbookError):
    """The server failed as often as it was tried."""


class FailedCallError(UnavailableError):
    """The server is up, and what fails may be only the calls for one row."""

    def __init__(self, where: str, cause: str) -> None:
        super().__init__(f"{where}: {cause}")
        self.where = where


class Client:
    """The `openai` client repeats a call after 408, 409, 429, 5xx, a cut or a time-out, and honours Retry-After."""

    def __init__(self, endpoint: Endpoint) -> None:
        require_package("openai", "Served models need the openai client: pip install openai")
        import openai

        self._endpoint = endpoint
        self._key = os.environ.get(endpoint.key_variable or "", "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"The key in {endpoint.key_variable} has characters that a key cannot have.")
        self._client = openai.OpenAI(
            base_url=endpoint.url,
            api_key=self._key or "none",
            timeout=endpoint.timeout,
            max_retries=endpoint.retries,
            default_headers=None if endpoint.is_openais else self._own_headers(),
        )

    def _own_headers(self) -> dict[str, Any]:
        """The `openai` client would add those that the environment has for OpenAI."""
        import openai

        custom = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()]
        theirs = [
            name for name in ("OpenAI-Organization", "OpenAI-Project", *custom) if name.lower() != "authorization"
        ]
        return dict.fromkeys(theirs, openai.Omit()) | {"Authorization": f"Bearer {self._key or 'none'}"}

    def close(self) -> None:
        self._client.close()

    def owners(self, *, is_patient: bool) -> dict[str, str | None]:
        """Each listed model's `owned_by`. Listing is free. It is empty where the server keeps no such list."""
        import openai

        client = self._client if is_patient else self._client.with_options(max_retries=0, timeout=_GLANCE_SECONDS)
        try:
            listing: Any = client.get("/models", cast_to=object)
            return {entry["id"]: entry.get("owned_by") for entry in listing["data"]}
        except openai.APIError as error:
            explained, status = self._explained(error, "The list of models"), getattr(error, "status_code", None)
            if status == 401 or (isinstance(explained, UnavailableError) and status != 501):
                raise UnavailableError(str(explained)) from None
        except ValueError, LookupError, TypeError:
            pass
        return {}

    def ask(self, api: str, body: Mapping[str, object], where: str) -> Reply:
        import openai

        path = "/chat/completions" if api == "chat" else "/completions"
        sent: Any = None
        for attempt in range(self._endpoint.retries + 1):
            time.sleep(min(0.25 * (2**attempt - 1), 8))
            try:
                return parse_reply(sent := self._client.post(path, body=body, cast_to=object))
            except openai.APIResponseValidationError, ValueError, LookupError, TypeError, AttributeError:
                continue
            except openai.APIError as error:
                if error.code in _CONTENT_REFUSALS:
                    return Reply("", "refused")
                raise self._explained(error, where) from None
        said = f" It says: {self._quoted(sent['error'])}" if isinstance(sent, dict) and sent.get("error") else ""
        raise FailedCallError(where, f"{self._endpoint.url}{path} keeps sending no completion.{said}")

    def _quoted(self, error: object) -> str:
        said = str(error.get("message", error) if isinstance(error, dict) else error)
        return (said.replace(self._key, "[the key]") if self._key else said)[:_LONGEST_MESSAGE]

    def _explained(self, error: Any, where: str) -> LogitbookError:
        url, status = self._endpoint.url, getattr(error, "status_code", None)
        if status in (401, 403):  # Such a reply may quote a part of the key.
            variable = self._endpoint.key_variable
            remedy = (
                f"Put one in {variable}"
                if variable
                else "Name its variable with --api-key-env (or --judge-api-key-env)"
            )
            state = f"the key in {variable}" if self._key else f"a call without a key. {remedy}"
            other_cause = f" Or it does not allow this request: {where}." * (status == 403)
            return InputError(f"{url} refused ({status}) {state}.{other_cause}")
        said = self._quoted(error.body or error.message)
        if status is None:
            return UnavailableError(f"{where}: no reply from {url}. {said}")
        if status in (408, 409, 429) or status >= 500:
            wait = error.response.headers.get("retry-after")
            cause = f"{url} keeps failing ({status}{f', Retry-After {wait}' * bool(wait)}): {said}"
            return FailedCallError(where, cause) if status == 500 else UnavailableError(f"{where}: {cause}")
        hint = " Check the model's name, the base URL's ending (usually /v1) and --api." * (status in (404, 405))
        return InputError(f"{where}: {url} refused the request ({status}): {said}{hint}")
