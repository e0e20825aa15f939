"""Reads a JSON list of signed requests as a server got them, and prints the signature that botocore gives each."""

import json
import re
import sys
import urllib.parse
from typing import TypedDict

from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials


class Request(TypedDict):
    Method: str
    Target: str
    Header: dict[str, list[str]]
    Body: str


def signature(sent: Request, host: str, credentials: Credentials) -> str:
    headers = {name.lower(): ",".join(values) for name, values in sent["Header"].items()} | {"host": host}
    found = re.search(r"/\d+/([^/]+)/([^/]+)/aws4_request, SignedHeaders=([^,]+)", headers["authorization"])
    assert found
    region, service, signed = found.groups()
    path, _, query = sent["Target"].partition("?")
    body = sent["Body"].encode()
    request = AWSRequest(
        method=sent["Method"],
        url=f"http://{host}{path}",
        # A plus sign and a semicolon stay as they are, so a request that has either as a delimiter fails.
        params=[tuple(map(urllib.parse.unquote, pair.partition("=")[::2])) for pair in query.split("&") if pair],
        headers={name: headers[name] for name in signed.split(";")},
        data=body,
    )
    request.context["timestamp"] = headers["x-amz-date"]
    # botocore would take the header's word for the body.
    del request.headers["x-amz-content-sha256"]
    request.headers["x-amz-content-sha256"] = SigV4Auth(credentials, service, region).payload(request)
    signer = (S3SigV4Auth if service == "s3" else SigV4Auth)(credentials, service, region)
    return str(signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request))


if __name__ == "__main__":
    host, key, secret = sys.argv[1:]
    json.dump([signature(sent, host, Credentials(key, secret)) for sent in json.load(sys.stdin)], sys.stdout)
