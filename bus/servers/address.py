"""A server's URL, taken apart so that its password can be left out of whatever is shown."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Self
from urllib.parse import quote, unquote, urlencode

from ..errors import ConfigurationError

# The credentials end at the last @, since people paste passwords without escaping them.
_URL = re.compile(
    r"(?P<scheme>[A-Za-z]\w*)(?:\+\w+)?://"
    r"(?:(?P<credentials>(?:(?!\?\w+=).)*)@)?"
    r"(?P<hosts>[^/?]*)(?:/(?P<path>[^?]*))?(?:\?(?P<query>.*))?",
    re.DOTALL,
)
_HOST = re.compile(r"(?:\[[0-9A-Fa-f:.%\w]+\]|[\w.%-]*)(?::(?P<port>[0-9]{1,5}))?")
_OPTION = re.compile(r"(\w+)=(.*)", re.DOTALL)


@dataclass(frozen=True)
class Address:
    scheme: str
    user: str
    password: str = field(repr=False)
    hosts: str
    path: str
    options: Mapping[str, str] = field(repr=False)

    @classmethod
    def read(cls, url: str, example: str) -> Self:
        """Errors repeat no part of the URL, since any part of a malformed one could be the password."""
        malformed = ConfigurationError(
            f"The URL is malformed. Write it like {example}, and any ? in a password as %3F."
        )
        match = _URL.fullmatch(url.strip())
        if not match:
            raise malformed
        hosts = [_HOST.fullmatch(host) for host in match["hosts"].split(",")]
        if not all(host and int(host["port"] or 0) < 2**16 for host in hosts):
            raise malformed
        options = [_OPTION.fullmatch(each) for each in (match["query"] or "").split("&") if each]
        if not all(options):
            raise malformed
        user, _, password = (match["credentials"] or "").partition(":")
        return cls(
            match["scheme"].lower(),
            unquote(user),
            unquote(password),
            match["hosts"],
            unquote(match["path"] or ""),
            {option[1]: unquote(option[2]) for option in options if option},
        )

    @property
    def url(self) -> str:
        """With its password: for connecting, and never for showing."""
        return self._written(self.password, self.options)

    def shown(self, *options: str) -> str:
        return self._written("", {name: self.options[name] for name in options if name in self.options})

    def without(self, *options: str) -> Self:
        return replace(
            self, options={name: value for name, value in self.options.items() if name not in options}
        )

    def with_options(self, **options: str) -> Self:
        return replace(self, options={**self.options, **options})

    def check_options(self, known: Collection[str]) -> None:
        for name in self.options.keys() - known:
            raise ConfigurationError(f"{self.scheme}:// URLs have no option {name}. Use {', '.join(known)}.")

    def _written(self, password: str, options: Mapping[str, str]) -> str:
        credentials = quote(self.user, safe="") + (f":{quote(password, safe='')}" if password else "")
        query = urlencode(options, quote_via=quote)
        return (
            f"{self.scheme}://{credentials and credentials + '@'}{self.hosts}"
            f"/{quote(self.path, safe='')}{query and '?' + query}"
        )


@contextmanager
def needing_extra(extra: str, product: str) -> Iterator[None]:
    """Around the import of a server's client library."""
    try:
        yield
    except ImportError as error:
        raise ConfigurationError(
            f"{product} needs a client library: pip install 'buslens[{extra}]'"
        ) from error
