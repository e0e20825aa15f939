"""Serves moto on a loopback port, one request at a time: its writes are not atomic."""

import logging
import sys
import threading
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

from moto.moto_server.werkzeug_app import (
    DomainDispatcherApplication,
    create_backend_app,
)
from werkzeug.serving import run_simple

moto = DomainDispatcherApplication(create_backend_app)
lock = threading.Lock()


def serve(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
    with lock:
        return list(moto(environ, start))


if __name__ == "__main__":
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    run_simple("127.0.0.1", int(sys.argv[1]), serve, threaded=True)
