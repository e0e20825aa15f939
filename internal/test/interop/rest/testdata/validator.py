"""Has openapi-core read requests, and compares what it decodes with the calls' arguments.

Each line of standard input is a Case, and is answered with a list of faults.
"""

import base64
import functools
import json
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import parse_qsl, unquote

from jsonschema_path import SchemaPath
from openapi_core import V30RequestValidator, V31RequestValidator
from openapi_core.datatypes import RequestParameters
from openapi_core.schema.parameters import get_style_and_explode
from openapi_core.templating.paths.parsers import PathParser
from openapi_core.validation.request.exceptions import (
    MissingParameter,
    MissingRequestBody,
)
from openapi_core.validation.request.validators import BaseRequestValidator
from pydantic import Base64Bytes, BaseModel
from werkzeug.datastructures import Headers, ImmutableMultiDict
from werkzeug.http import parse_cookie


class Case(BaseModel):
    document: Path
    template: str
    arguments: str
    method: str
    target: str
    header: dict[str, list[str]]
    body: Base64Bytes | None


@functools.cache
def validator_of(path: Path) -> BaseRequestValidator:
    document = json.loads(path.read_bytes())
    # Without handlers it loads no other document.
    spec = SchemaPath.from_dict(
        document, handlers={}, separator="\0", resolved_cache_maxsize=4096
    )
    if document["openapi"].startswith("3.0"):
        return V30RequestValidator(spec)
    return V31RequestValidator(spec)


def parameters_of(case: Case) -> RequestParameters | None:
    path, _, query = case.target.partition("?")
    matched = PathParser(case.template.partition("#")[0], "^", "$").parse(path)
    if matched is None:
        return None
    header = Headers(case.header)
    cookies = parse_cookie(header.get("Cookie"))
    return RequestParameters(
        query=ImmutableMultiDict(parse_qsl(query, keep_blank_values=True)),
        header=header,
        cookie=ImmutableMultiDict({k: unquote(v) for k, v in cookies.items()}),
        # It looks for a label or a matrix under the name that RFC 6570 would give it.
        path={
            spelling.format(name): unquote(value)
            for name, value in matched.named.items()
            for spelling in ("{}", ".{}", ".{}*", ";{}", ";{}*")
        },
    )


def same(given: object, read: object, typed: bool) -> bool:
    """Outside JSON there is no null, and what has no schema is read as text."""
    match given, read:
        case {"base64": str(data)}, bytes():
            return base64.b64decode(data) == read
        case {"base64": str(data)}, str():
            return base64.b64decode(data) == read.encode(errors="surrogateescape")
        case _, bytes():
            return same(given, read.decode(errors="replace"), typed)
        case dict(), dict():
            return (not typed or given.keys() == read.keys()) and all(
                same(value, read.get(name), typed) for name, value in given.items()
            )
        case list(), list():
            return len(given) == len(read) and all(
                same(a, b, typed) for a, b in zip(given, read)
            )
        case _ if typed or isinstance(given, str):
            return given == read and isinstance(given, bool) == isinstance(read, bool)
        case ((None | [] | {}), _) if not given:
            return True
        case _, str():
            try:
                return bool(json.loads(read) == given)
            except ValueError:
                return False
    return given == read


def refusals(label: str, error: BaseException) -> Iterator[str]:
    while error.__cause__:
        error = error.__cause__
    for each in getattr(error, "schema_errors", [error]):
        yield f"{label}: {type(each).__name__}: {getattr(each, 'message', each)}"


def describe(parameter: SchemaPath) -> str:
    style, explode = get_style_and_explode(parameter)
    kind = (parameter / "schema" / "type").read_str_or_list("untyped")
    place = f"{parameter['in']} {parameter['name']}"
    return f"{place} ({style}{', exploded' if explode else ''} {kind})"


def faults(case: Case) -> Iterator[str]:
    validator, sent = validator_of(case.document), parameters_of(case)
    item = validator.spec / "paths" / case.template
    if sent is None or case.method.lower() not in item:
        yield "it is not a request of this operation"
        return
    operation = item / case.method.lower()
    declared = {
        (parameter["in"], parameter["name"]): parameter
        for holder in (item, operation)
        for parameter in holder.get("parameters", [])
    }
    arguments: dict[str, object] = json.loads(case.arguments)
    for (place, name), parameter in sorted(
        declared.items(), key=lambda each: each[0][0] != "path"
    ):
        given = arguments.pop(f"{place}_{name}", None)
        if given is None:
            given = arguments.pop(name, None)
        if given is None and name not in sent[place] and not parameter.get("required"):
            continue  # It would go on to check the document's own default.
        try:
            read = validator._get_parameter(sent, parameter)
        except MissingParameter:
            read = None
        except Exception as error:  # noqa: BLE001
            yield from refusals(describe(parameter), error)
            continue
        if not same(given, read, typed=False):
            yield f"{describe(parameter)}: {given!r} is read as {read!r}"

    media_type = sent.header.get("Content-Type", "")
    label = f"body ({media_type.partition(';')[0]})"
    try:
        read = validator._get_body(case.body, media_type, operation)
    except MissingRequestBody:
        read = None
    except Exception as error:  # noqa: BLE001
        yield from refusals(label, error)
        return
    # What no parameter took is the body's fields, or else the whole body.
    fields = {name.removeprefix("body_"): value for name, value in arguments.items()}
    readings = [fields, *([fields["body"]] if list(fields) == ["body"] else [])]
    typed = "json" in media_type
    if read is None and not case.body:
        read = ""
    if (fields or read) and not any(same(each, read, typed) for each in readings):
        yield f"{label}: {fields!r} is read as {read!r}"


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # of what a document calls deprecated
    for line in sys.stdin:
        print(json.dumps(list(faults(Case.model_validate_json(line)))), flush=True)
