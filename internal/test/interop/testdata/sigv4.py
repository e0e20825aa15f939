"""Reads a JSON list of signed requests, and prints botocore's signature of each."""

import json
import re
import sys
from typing import TypedDict
from urllib.parse import unquote

from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

SCOPE = re.compile(r"/\d+/([^/]+)/([^/]+)/aws4_request, SignedHeaders=([^,]+)")
PAYLOAD = "x-amz-content-sha256"


class Request(TypedDict):
    Method: str
    Target: str
    Header: dict[str, list[str]]
    Body: str


def signature(sent: Request, host: str, keys: Credentials) -> str:
    headers = {name.lower(): ",".join(each) for name, each in sent["Header"].items()}
    headers["host"] = host
    region, service, signed = SCOPE.findall(headers["authorization"])[0]
    path, _, query = sent["Target"].partition("?")
    pairs = [pair.partition("=") for pair in query.split("&") if pair]
    request = AWSRequest(
        method=sent["Method"],
        url=f"http://{host}{path}",
        # Pairs, which the stubs do not know of, keep a repeated name. A + is no space.
        params=[(unquote(name), unquote(value)) for name, _, value in pairs],  # type: ignore[arg-type]
        headers={name: headers[name] for name in signed.split(";") if name != PAYLOAD},
        data=sent["Body"].encode(),
    )
    request.context["timestamp"] = headers["x-amz-date"]
    request.headers[PAYLOAD] = SigV4Auth(keys, service, region).payload(request)
    signer = (S3SigV4Auth if service == "s3" else SigV4Auth)(keys, service, region)
    text = signer.string_to_sign(request, signer.canonical_request(request))
    return str(signer.signature(text, request))


if __name__ == "__main__":
    host, key, secret = sys.argv[1:]
    keys = Credentials(key, secret)
    print(json.dumps([signature(sent, host, keys) for sent in json.load(sys.stdin)]))
