"""Reads a JSON list of texts, and prints for each the domains and hosts that Python's parsers find in it."""

import contextlib
import email.header
import email.headerregistry
import email.utils
import json
import sys
import urllib.parse

import urllib3.util


def mail_domains(text: str) -> list[str]:
    addresses = [address for _, address in email.utils.getaddresses([text])]
    with contextlib.suppress(Exception):
        decoded = str(email.header.make_header(email.header.decode_header(text)))
        addresses += [address for _, address in email.utils.getaddresses([decoded])]
    with contextlib.suppress(Exception):
        header = email.headerregistry.HeaderRegistry()("To", text)
        if isinstance(header, email.headerregistry.AddressHeader):
            addresses += [address.addr_spec for address in header.addresses]
    return [address.rpartition("@")[2] for address in addresses if "@" in address]


def hosts(text: str) -> list[str]:
    url = text if "//" in text else "https://" + text
    found: list[str | None] = []
    with contextlib.suppress(ValueError):
        found.append(urllib.parse.urlsplit(url).hostname)
    with contextlib.suppress(ValueError):
        found.append(urllib3.util.parse_url(url).host)
    return [host for host in found if host]


json.dump(
    [mail_domains(text) + hosts(text) for text in json.load(sys.stdin)], sys.stdout
)
