from contextlib import ExitStack

import uvicorn

from radloop.errors import RadloopError
from radloop.platform.tls import server_context
from radloop.process import start_service
from radloop.rules.instance.setup import check_key
from radloop_api.app import create_app

if __name__ == "__main__":
    backend = start_service("api")
    try:
        check_key(backend)
        tls = server_context(backend.settings) if backend.settings.tls_certificate else None
    except RadloopError as error:
        raise SystemExit(str(error)) from None
    with ExitStack() as stack:
        if backend.settings.dicom_port:
            from radloop_api.dicom_receiver import receiving

            stack.enter_context(receiving(backend))
        uvicorn.run(
            create_app(backend),
            host=backend.settings.host,
            port=backend.settings.port,
            ssl_context_factory=(lambda *_: server_context(backend.settings)) if tls else None,
            log_config=None,
            access_log=False,  # a query string can hold an identifier
            server_header=False,
            timeout_keep_alive=30,
            timeout_graceful_shutdown=2,
        )
