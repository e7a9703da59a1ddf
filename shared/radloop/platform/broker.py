import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from radloop.errors import Unavailable
from radloop.platform.settings import Settings

if TYPE_CHECKING:
    from celery import Celery

RUN_JOB = "radloop.run_job"
logger = logging.getLogger(__name__)


class Broker:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @cached_property
    def app(self) -> "Celery":
        from celery import Celery  # slow to import, and most commands never send

        app = Celery("radloop", set_as_current=False, fixups=[])
        app.conf.update(
            task_ignore_result=True,
            task_publish_retry=False,
            broker_connection_retry_on_startup=True,
            broker_connection_max_retries=None,
            worker_prefetch_multiplier=0,
            worker_enable_remote_control=False,
            worker_hijack_root_logger=False,
            worker_redirect_stdouts=False,
            **self._transport(),
        )
        return app

    def send(self, job_id: int, route: str) -> None:
        """Best effort: the job is already committed, and the scheduler sends it again until it is claimed."""
        try:
            with self._connection() as connection:
                self.app.send_task(RUN_JOB, args=[job_id], queue=route, connection=connection)
        except Unavailable as error:
            logger.warning("Job %d waits. %s", job_id, error)

    def check(self) -> None:
        with self._connection():
            pass

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        try:
            with self.app.connection_for_write() as connection:
                yield connection.ensure_connection(max_retries=0)
        except Exception as error:  # each transport has errors of its own
            raise Unavailable(f"The broker does not answer ({type(error).__name__}).") from None

    def _transport(self) -> dict[str, Any]:
        if url := self._settings.broker_url:
            return {
                "broker_url": url.get_secret_value(),
                "broker_transport_options": {"socket_timeout": 10, "socket_connect_timeout": 3},
            }
        folder = self._settings.data_dir / "broker"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        options = dict.fromkeys(("data_folder_in", "data_folder_out", "control_folder"), str(folder))
        return {
            "broker_url": "filesystem://localhost",
            "broker_transport": "radloop.platform.folder_transport:Transport",
            "broker_transport_options": options | {"polling_interval": 0.03},
        }
