"""A model that a server runs."""

import logging
from contextlib import closing

from logitbook.extract.design import Design
from logitbook.extract.models.kinds import Style
from logitbook.extract.models.label import Label
from logitbook.extract.served.client import Client
from logitbook.extract.served.dialects import DIALECTS, Dialect, dialect_of
from logitbook.extract.served.endpoint import PREFIX, Endpoint
from logitbook.store.errors import InputError
from logitbook.store.keys import digest

log = logging.getLogger(__name__)


class ServedModel:
    """Its weights cannot be seen, so it is known by its endpoint, its name there, and the user's version tag."""

    dtype = None

    def __init__(self, address: str, name: str, info: dict[str, str], endpoint: Endpoint) -> None:
        named = address.removeprefix(PREFIX)
        before, _, tag = named.rpartition("@")
        self.id, version = (before, tag or None) if before else (named, None)
        if not self.id.strip():
            raise InputError(f"Give the model's name on its server, as in {PREFIX}gpt-4o-mini.")
        self.name = name
        self.endpoint = endpoint
        self.label = Label(name, version, None, address, info)
        self.fingerprint = digest(self.id, version, endpoint.identity)
        self._dialect = DIALECTS.get(endpoint.server or "")

    def style(self) -> Style:
        return Style.BASE if self.endpoint.api == "completions" else Style.CHAT

    def answers_in_text(self, design: Design) -> bool:
        return self.endpoint.api == "chat" and not design.generates

    def unload(self) -> None:
        """Nothing is loaded."""

    def dialect(self, *, is_patient: bool = True, recorded: str | None = None) -> Dialect:
        """A server that lists no models is of the kind `recorded` with its results, and else unknown."""
        if self._dialect is None:
            with closing(Client(self.endpoint)) as client:
                owners = client.owners(is_patient=is_patient)
            if not owners and not is_patient:  # The list may have failed only this once.
                return dialect_of(None)
            listed = dialect_of(owners.get(self.id) or next(iter(owners.values()), None))
            self._dialect = listed if owners else DIALECTS.get(recorded or "", listed)
            if owners and self.id not in owners and self._dialect.owners:
                log.warning("%s does not list %r, but %s.", self.endpoint.url, self.id, ", ".join(list(owners)[:5]))
        return self._dialect
