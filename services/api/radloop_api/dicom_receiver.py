"""C-STORE and C-ECHO. Off until the operator gives it a port, callers and called titles."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from ipaddress import ip_address, ip_network
from weakref import WeakKeyDictionary

from pydicom.dataset import Dataset
from pynetdicom import AE, AllStoragePresentationContexts, _config, evt
from pynetdicom.association import Association
from pynetdicom.events import Event
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from radloop.backend import Backend
from radloop.imaging.dicom import TRANSFER_SYNTAXES
from radloop.inputs.limits import MAX_FILE_BYTES
from radloop.platform.tls import server_context
from radloop.rules.audit import record
from radloop.rules.images.uploads import Upload
from radloop.rules.projects.lookup import find_project
from radloop.schemas.images import Verdict
from radloop.tables.projects import Project
from radloop.workflows.intake import ingest

logger = logging.getLogger(__name__)

_SUCCESS = 0x0000
_DISCARDED = 0xB006
_OUT_OF_RESOURCES = 0xA700
_CANNOT_UNDERSTAND = 0xC000
_CALLING_UNKNOWN = 0x03
_CALLED_UNKNOWN = 0x07


@contextmanager
def receiving(backend: Backend) -> Iterator[None]:
    settings = backend.settings
    receiver = _Receiver(backend)
    # pynetdicom logs the UIDs of what it receives.
    _config.LOG_HANDLER_LEVEL = "none"
    logging.getLogger("pynetdicom").propagate = False
    entity = AE()
    entity.maximum_pdu_size = 2**17
    entity.maximum_associations = 16
    entity.add_supported_context(Verification)
    for context in AllStoragePresentationContexts:
        entity.add_supported_context(str(context.abstract_syntax), list(TRANSFER_SYNTAXES))
    handlers = [
        (evt.EVT_REQUESTED, receiver.admit),
        (evt.EVT_DATA_RECV, receiver.count),
        (evt.EVT_C_STORE, receiver.store),
    ]
    address = (settings.dicom_host or settings.host, settings.dicom_port or 0)
    tls = server_context(settings, settings.dicom_client_authority) if settings.dicom_is_encrypted else None
    if (
        tls
    ):  # or the thread that accepts callers would wait for each one's handshake, and one could stall them all
        tls.wrap_socket = partial(tls.wrap_socket, do_handshake_on_connect=False)  # type: ignore[method-assign]
    entity.start_server(address, block=False, ssl_context=tls, evt_handlers=handlers)  # type: ignore[arg-type]
    try:
        yield
    finally:
        entity.shutdown()


class _Receiver:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._projects: WeakKeyDictionary[Association, Project] = WeakKeyDictionary()
        self._received: WeakKeyDictionary[Association, int] = WeakKeyDictionary()

    def admit(self, event: Event) -> None:
        """pynetdicom would accept the association if this raised, so any failure refuses it."""
        try:
            reason = self._admit(event.assoc)
        except Exception as error:
            logger.warning("A DICOM association was refused: %s", type(error).__name__)
            event.assoc.acse.send_reject(0x02, 0x01, 0x01)  # transient
        else:
            if reason is None:
                return
            event.assoc.acse.send_reject(0x01, 0x01, reason)
        event.assoc.kill()

    def count(self, event: Event) -> None:
        """An instance is held in memory as it arrives, so its size is bounded on the way in."""
        before = self._received.get(event.assoc, 0)
        self._received[event.assoc] = after = before + len(event.data)
        if before <= MAX_FILE_BYTES + 2**20 < after:
            logger.warning("A DICOM association was aborted: an instance is over the size limit.")
            event.assoc.abort(block=False)

    def store(self, event: Event) -> Dataset:
        """Success is answered only after `ingest` has committed."""
        self._received[event.assoc] = 0
        project = self._projects[event.assoc]
        caller = event.assoc.requestor.ae_title
        try:
            [result] = ingest(self._backend, project, [Upload("", event.encoded_dataset())], by=None)
            if result.image_id:
                return _status(_SUCCESS)
            with self._backend.database.write() as db:
                record(
                    db,
                    None,
                    f"dicom.{result.status}",
                    project_id=project.id,
                    subject=caller,
                    reason=result.reason,
                )
        except Exception as error:
            logger.warning("An instance from %s could not be stored: %s", caller, type(error).__name__)
            return _status(_OUT_OF_RESOURCES, "It could not be stored. Send it again later.")
        # A warning for a report or the like, so that the sender goes on with the rest of the study.
        return _status(_DISCARDED if result.status is Verdict.SKIPPED else _CANNOT_UNDERSTAND, result.reason)

    def _admit(self, association: Association) -> int | None:
        settings = self._backend.settings
        request = association.requestor.primitive
        calling = getattr(request, "calling_ae_title", "")
        called = getattr(request, "called_ae_title", "")
        address = ip_address(association.requestor.address)
        callers = (caller.partition("@") for caller in settings.dicom_callers)
        if not any(
            title == calling and (not hosts or address in ip_network(hosts)) for title, _, hosts in callers
        ):
            logger.warning("The DICOM caller %r at %s is not in RADLOOP_DICOM_CALLERS.", calling, address)
            return _CALLING_UNKNOWN
        with self._backend.database.read() as db:
            project = (
                find_project(db, settings.dicom_titles[called]) if called in settings.dicom_titles else None
            )
        if project is None:
            logger.warning("The called AE title %r names no project in RADLOOP_DICOM_TITLES.", called)
            return _CALLED_UNKNOWN
        self._projects[association] = project
        return None


def _status(code: int, comment: str | None = None) -> Dataset:
    status = Dataset()
    status.Status = code
    if comment:
        status.ErrorComment = comment[:64]
    return status
