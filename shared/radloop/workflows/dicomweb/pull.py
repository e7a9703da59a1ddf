"""Fetching from a PACS, a page of series for each request.

It is not a job because a query holds identifiers, which may not be stored. Repeating a pull is
cheap instead: instances that are already in the project are not downloaded again.
"""

import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote, urlencode

import httpx2
from pydicom.datadict import tag_for_keyword

from radloop.backend import Backend
from radloop.errors import BadGateway, Invalid, NotFound
from radloop.inputs.limits import MAX_FILE_BYTES
from radloop.inputs.names import Miss
from radloop.platform.settings import Pacs
from radloop.rules.audit import record
from radloop.rules.images.sources import find_images, require_reidentification
from radloop.rules.images.uploads import Upload
from radloop.schemas.dicomweb import Pull, PullResult
from radloop.schemas.images import FileResult, Verdict
from radloop.tables.projects import Project
from radloop.tables.users import User
from radloop.workflows.dicomweb.multipart import split_parts
from radloop.workflows.intake import ingest

_STUDY = "0020000D"
_SERIES = "0020000E"
_INSTANCE = "00080018"
_AS_STORED = 'multipart/related; type="application/dicom"; transfer-syntax=*'
_INSTANCES_PER_PAGE = 500


def pull(backend: Backend, project: Project, request: Pull, *, by: User) -> PullResult:
    # Whoever can ask for one patient's films can also tell which images are theirs.
    require_reidentification(by)
    peer = backend.settings.pacs.get(request.pacs)
    if peer is None:
        raise NotFound(
            f"No PACS is named {request.pacs!r}. Configured: {', '.join(backend.settings.pacs) or 'none'}."
        )
    # A PACS ignores a key that it does not know, and would answer a misspelt query with its whole archive.
    if unknown := [
        key for key in request.query if not re.fullmatch("[0-9A-F]{8}", key) and not tag_for_keyword(key)
    ]:
        raise Invalid(f"{unknown[0]!r} is not a DICOM keyword.")
    with backend.database.write() as db:
        record(db, by, "pacs.pull", project_id=project.id, subject=request.pacs, keys=sorted(request.query))
    results = []
    with _connection(peer) as http:
        page = request.query | {"offset": str(request.offset), "limit": str(request.limit)}
        found = _search(http, "/series", page, _STUDY, _SERIES)
        if (
            request.offset
            and found
            and found == _search(http, "/series", page | {"offset": "0"}, _STUDY, _SERIES)
        ):
            if len(found) == request.limit:
                raise BadGateway(
                    "The PACS ignores `offset`, so later matches cannot be fetched. Narrow the query."
                )
            found = []  # it ignores paging altogether, and the first page was everything
        for number, (study, series) in enumerate(found, request.offset + 1):
            for place, result in enumerate(
                _pull_series(backend, project, http, f"/studies/{study}/series/{series}", by), 1
            ):
                results.append(result.model_copy(update={"file": f"series {number}, image {place}"}))
    return PullResult(results=results, next_offset=request.offset + len(found) if found else None)


def _pull_series(
    backend: Backend, project: Project, http: httpx2.Client, path: str, by: User
) -> Iterator[FileResult]:
    instances: dict[str, None] = {}
    while True:
        page = {"offset": str(len(instances)), "limit": str(_INSTANCES_PER_PAGE)}
        new = [uid for (uid,) in _search(http, f"{path}/instances", page, _INSTANCE) if uid not in instances]
        if not new:
            break
        instances |= dict.fromkeys(new)
    with backend.database.read() as db:
        known = find_images(db, backend.keys, project.id, instances)
    for uid, match in known.items():
        if not isinstance(match, Miss):
            yield FileResult(
                file="", status=Verdict.DUPLICATE, image_id=match, reason="It was fetched before."
            )
            continue
        try:
            uploads = [Upload("", part) for part in _download(http, f"{path}/instances/{uid}")]
        except Invalid as error:
            yield FileResult(file="", status=Verdict.REJECTED, reason=str(error))
        else:
            yield from ingest(backend, project, uploads, by=by)


@contextmanager
def _connection(peer: Pacs) -> Iterator[httpx2.Client]:
    """Redirects, proxies and the URLs in replies are never followed: only the configured address is called."""
    headers = {"Authorization": f"Bearer {peer.token.get_secret_value()}"} if peer.token else {}
    auth = (peer.username, peer.password.get_secret_value()) if peer.username else None
    verify = ssl.create_default_context()
    try:
        with httpx2.Client(
            base_url=peer.url, headers=headers, auth=auth, timeout=120, trust_env=False, verify=verify
        ) as http:
            yield http
    except httpx2.HTTPError as error:  # its text would quote the query
        raise BadGateway(f"The PACS cannot be reached ({type(error).__name__}).") from None


def _search(http: httpx2.Client, path: str, query: dict[str, str], *tags: str) -> list[list[str]]:
    # Wildcards stay as they are: Orthanc finds nothing for an encoded one.
    encoded = urlencode(query, safe="*?^,", quote_via=quote)
    response = http.get(f"{path}?{encoded}", headers={"Accept": "application/dicom+json"})
    if not response.is_success:
        raise BadGateway(
            f"The PACS answered the search with {response.status_code} {response.reason_phrase}."
        )
    try:
        found = [
            [match[tag]["Value"][0] for tag in tags]
            for match in (response.json() if response.content else [])
        ]
        if all(re.fullmatch(r"\w[\w.-]*", uid) for uids in found for uid in uids):  # they go into a path
            return found
    except (ValueError, LookupError, TypeError):
        pass
    raise BadGateway("The PACS did not answer with DICOM JSON. Check that its URL is a DICOMweb root.")


def _download(http: httpx2.Client, path: str) -> list[bytes]:
    with http.stream("GET", path, headers={"Accept": _AS_STORED}) as response:
        if not response.is_success:
            raise Invalid(f"The PACS answered {response.status_code} {response.reason_phrase}.")
        body = bytearray()
        for piece in response.iter_bytes():
            body += piece
            if len(body) > MAX_FILE_BYTES:
                raise Invalid(f"The instance is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB.")
    return split_parts(response.headers.get("content-type", ""), bytes(body))
