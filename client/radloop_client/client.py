"""The REST API as methods, with the server's own reply types. `request` reaches any route."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote
from uuid import UUID

from pydantic_core import to_jsonable_python

from radloop.errors import NotFound
from radloop.schemas.audit import AuditCheck, AuditEventOut
from radloop.schemas.base import fold
from radloop.schemas.boxes import Rectangle
from radloop.schemas.cycles import CycleOut
from radloop.schemas.dicomweb import PullResult
from radloop.schemas.flags import FlagOut
from radloop.schemas.images import FileResult, ImageOut, ImagePage, ReviewResult, UploadResults
from radloop.schemas.imports import ImportOut, MasksResult, TableResult, Undone
from radloop.schemas.jobs import ACTIVE
from radloop.schemas.labels import Case, Disputes, Doubt, ReadOut
from radloop.schemas.models import CurvePoint, FinalReport, ModelOut, VersionComparison
from radloop.schemas.patients import Erasure
from radloop.schemas.predictions import Prediction, Predictions
from radloop.schemas.projects import FindingOut, ProjectOut, ProjectStatus
from radloop.schemas.queue import TaskOut
from radloop.schemas.synthetic import ContactSheet, Generated, SyntheticReport
from radloop.schemas.team import TeamReport
from radloop.schemas.users import IssuedToken, SignInLink, TokenOut, UserOut
from radloop_client.connection import Connection, all_pages

File = Path | tuple[str, bytes]  # a path, or a name and its content


class Client(Connection):
    """Without arguments it uses RADLOOP_URL and RADLOOP_TOKEN, else the local `radloop up`.

    Calls that list things fetch every page, unless they are given a `limit`.
    Requests that are safe to repeat are tried again for `patience` seconds while the server is away.
    """

    # Users

    def me(self) -> UserOut:
        return self._call(UserOut, "GET", "/me")

    def users(self) -> list[UserOut]:
        return self._call(list[UserOut], "GET", "/users")

    def create_user(
        self, name: str, role: str, *, can_reidentify: bool = False, sso: bool = False
    ) -> UserOut:
        body = {"name": name, "role": role, "can_reidentify": can_reidentify, "sso": sso}
        return self._call(UserOut, "POST", "/users", json=body, repeatable=False)

    def change_user(self, name: str, **changes: Any) -> UserOut:
        return self._call(UserOut, "PATCH", _user(name), json=changes)

    def create_link(self, name: str) -> SignInLink:
        return self._call(SignInLink, "POST", f"{_user(name)}/links")

    def create_token(self, name: str, label: str | None = None, days: int | None = None) -> IssuedToken:
        return self._call(
            IssuedToken,
            "POST",
            f"{_user(name)}/tokens",
            json={"label": label, "days": days},
            repeatable=False,
        )

    def tokens(self, name: str) -> list[TokenOut]:
        return self._call(list[TokenOut], "GET", f"{_user(name)}/tokens")

    def revoke_token(self, name: str, token_id: int) -> None:
        self.request("DELETE", f"{_user(name)}/tokens/{token_id}", repeatable=False)

    def audit_events(self, limit: int | None = None, **filters: str | int) -> list[AuditEventOut]:
        """Newest first. `filters` are `action` and `before`."""

        def page(size: int, earlier: list[AuditEventOut]) -> list[AuditEventOut]:
            params = filters | {"limit": size} | ({"before": earlier[-1].id} if earlier else {})
            return self._call(list[AuditEventOut], "GET", "/audit", params=params)

        return all_pages(page, limit)

    def check_audit_log(self) -> AuditCheck:
        return self._call(AuditCheck, "GET", "/audit/check")

    def erase_patient(self, **who: Any) -> Erasure:
        """`who` is `patient_id` with any `issuer`, or `image_id`; and the request's other fields."""
        return self._call(Erasure, "POST", "/patients/erase", json=to_jsonable_python(who), repeatable=False)

    # Projects

    def projects(self) -> list[ProjectOut]:
        return self._call(list[ProjectOut], "GET", "/projects")

    def find_project(self, name_or_id: str | int) -> ProjectOut:
        projects = self.projects()
        wanted = fold(str(name_or_id))
        named = (
            [] if isinstance(name_or_id, int) else [each for each in projects if fold(each.name) == wanted]
        )
        for project in named + [each for each in projects if str(each.id) == wanted]:
            return project
        names = ", ".join(project.name for project in projects) or "none yet; see `radloop project create`"
        raise NotFound(f"You have no project {name_or_id!r}. Yours are: {names}.")

    def create_project(self, name: str, **fields: Any) -> ProjectOut:
        """`fields` are `preset`, `modality`, `task`, `findings` and `settings`."""
        return self._call(ProjectOut, "POST", "/projects", json={"name": name, **fields}, repeatable=False)

    def change_settings(self, project_id: int, **settings: Any) -> ProjectOut:
        return self._call(ProjectOut, "PATCH", f"/projects/{project_id}/settings", json=settings)

    def status(self, project_id: int) -> ProjectStatus:
        return self._call(ProjectStatus, "GET", f"/projects/{project_id}/status")

    def findings(self, project_id: int) -> list[FindingOut]:
        return self._call(list[FindingOut], "GET", f"/projects/{project_id}/findings")

    def add_finding(self, project_id: int, name: str) -> FindingOut:
        return self._call(
            FindingOut, "POST", f"/projects/{project_id}/findings", json={"name": name}, repeatable=False
        )

    def change_finding(self, project_id: int, finding_id: int, **changes: str | bool) -> FindingOut:
        return self._call(FindingOut, "PATCH", f"/projects/{project_id}/findings/{finding_id}", json=changes)

    def team(self, project_id: int) -> TeamReport:
        return self._call(TeamReport, "GET", f"/projects/{project_id}/team")

    def add_member(self, project_id: int, name: str, *, lead: bool | None = None) -> None:
        body = None if lead is None else {"lead": lead}
        self.request("PUT", f"/projects/{project_id}/members/{quote(name, safe='')}", json=body)

    def remove_member(self, project_id: int, name: str) -> None:
        self.request("DELETE", f"/projects/{project_id}/members/{quote(name, safe='')}")

    # Images and labels

    def upload_images(
        self,
        project_id: int,
        files: Iterable[File],
        patients: Sequence[str] = (),
        *,
        cohort: str | None = None,
    ) -> list[FileResult]:
        """`patients` has an id, or "", for each file."""
        path = f"/projects/{project_id}/images"
        options = {"data": {"patients": list(patients)}, "params": _given(cohort=cohort)}
        return self._call(UploadResults, "POST", path, files=_parts("files", files), **options).results

    def upload_masks(self, project_id: int, files: Iterable[File]) -> list[FileResult]:
        return self.import_masks(project_id, files).results

    def import_masks(
        self, project_id: int, files: Iterable[File], *, dry_run: bool = False, import_id: int | None = None
    ) -> MasksResult:
        """With the `import_id` of an earlier reply, these are more files of that set."""
        params = _given(dry_run=dry_run, import_id=import_id)
        return self._call(
            MasksResult, "POST", f"/projects/{project_id}/masks", files=_parts("files", files), params=params
        )

    def upload_labels(self, project_id: int, table: File, **options: Any) -> TableResult:
        """`options` are `dry_run`, `confirm` and the fields of `TableMapping`."""
        return self._upload_table(f"/projects/{project_id}/labels", table, options)

    def upload_boxes(self, project_id: int, file: File, **options: Any) -> TableResult:
        """`options` are those of `upload_labels`."""
        return self._upload_table(f"/projects/{project_id}/boxes", file, options)

    def label_from_folders(
        self, project_id: int, results: Iterable[FileResult], **options: Any
    ) -> TableResult:
        """Label uploaded images by the folders in the names that they were sent under."""
        file = ("results.json", UploadResults(results=list(results)).model_dump_json().encode())
        return self._upload_table(f"/projects/{project_id}/labels/from-folders", file, options)

    def _upload_table(self, path: str, file: File, options: Mapping[str, Any]) -> TableResult:
        return self._call(TableResult, "POST", path, files=_parts("file", [file]), params=_given(**options))

    def table_problems(self, project_id: int, file: File, kind: str = "labels", **mapping: Any) -> bytes:
        """Every problem that importing it as `labels` or `boxes` would have, as CSV."""
        params = _given(problems_csv=True, **mapping)
        return self.request(
            "POST", f"/projects/{project_id}/{kind}", files=_parts("file", [file]), params=params
        ).content

    def imports(self, project_id: int, limit: int | None = None) -> list[ImportOut]:
        """Newest first."""
        return all_pages(partial(self._page, list[ImportOut], f"/projects/{project_id}/imports"), limit)

    def undo_import(self, project_id: int, import_id: int, *, dry_run: bool = False) -> Undone:
        path = f"/projects/{project_id}/imports/{import_id}"
        return self._call(Undone, "DELETE", path, params={"dry_run": dry_run}, repeatable=dry_run)

    def pull(self, project_id: int, pacs: str, query: Mapping[str, str]) -> Iterator[FileResult]:
        offset: int | None = 0
        while offset is not None:
            body = {"pacs": pacs, "query": dict(query), "offset": offset}
            page = self._call(PullResult, "POST", f"/projects/{project_id}/pull", json=body)
            yield from page.results
            offset = page.next_offset

    def images(
        self,
        project_id: int,
        *,
        limit: int | None = None,
        offset: int = 0,
        **query: str | int | bool | list[str],
    ) -> ImagePage:
        """All that match, or the first `limit` from `offset` on. `total` counts them all."""
        totals = []

        def page(size: int, earlier: list[ImageOut]) -> list[ImageOut]:
            params = query | {"limit": size, "offset": offset + len(earlier)}
            reply = self._call(ImagePage, "GET", f"/projects/{project_id}/images", params=params)
            totals.append(reply.total)
            return reply.images

        images = all_pages(page, limit)
        return ImagePage(total=totals[-1], images=list({image.id: image for image in images}.values()))

    def review(
        self,
        project_id: int,
        action: str,
        image_ids: Iterable[UUID] = (),
        *,
        confirm: str | None = None,
        **where: str | bool,
    ) -> int:
        """Act on the images named, or on all that match `where`. Returns how many changed."""
        return self._review(
            project_id, action=action, image_ids=list(image_ids), where=where or None, confirm=confirm
        ).changed

    def preview_review(
        self, project_id: int, action: str, image_ids: Iterable[UUID] = (), **where: str | bool
    ) -> ReviewResult:
        """How many `review` would change. With the reply's `confirm`, it changes those or none."""
        return self._review(
            project_id, action=action, image_ids=list(image_ids), where=where or None, dry_run=True
        )

    def _review(self, project_id: int, **body: Any) -> ReviewResult:
        return self._call(
            ReviewResult, "POST", f"/projects/{project_id}/images/review", json=to_jsonable_python(body)
        )

    def complete(self, image_id: UUID) -> ImageOut:
        """Say that a CT series has all its slices. If it turns out to be a copy, this returns the original."""
        return self._call(ImageOut, "POST", f"/images/{image_id}/complete")

    def black_out(self, image_id: UUID, boxes: Iterable[Sequence[float]]) -> None:
        """Each box is x, y, width and height, in stored pixels."""
        body = {"boxes": [dict(zip(Rectangle.model_fields, box, strict=True)) for box in boxes]}
        self.request("POST", f"/images/{image_id}/black-out", json=body)

    def rendered(self, image_id: UUID) -> bytes:
        return self.request("GET", f"/images/{image_id}/rendered").content

    def file(self, image_id: UUID) -> bytes:
        return self.request("GET", f"/images/{image_id}/file").content

    def export(self, project_id: int, into: IO[bytes], format: str = "csv", **options: str | bool) -> None:
        self.download(f"/projects/{project_id}/export", into, format=format, **options)

    # Reading

    def next_task(self, project_id: int, *, prefetch: bool = False) -> TaskOut | None:
        response = self.request("POST", f"/projects/{project_id}/queue/next", params={"prefetch": prefetch})
        return TaskOut.model_validate_json(response.content) if response.content else None

    def submit_read(self, task_id: UUID, findings: Mapping[str, str], **extras: Any) -> ReadOut:
        return self._call(
            ReadOut, "PUT", f"/tasks/{task_id}/read", json={"findings": dict(findings), **extras}
        )

    def skip(self, task_id: UUID, reason: str, **extras: Any) -> None:
        """`extras` are `comment`, and `image_id` for another view of the study."""
        self.request("POST", f"/tasks/{task_id}/skip", json=to_jsonable_python({"reason": reason, **extras}))

    def undo_skip(self, task_id: UUID) -> None:
        self.request("DELETE", f"/tasks/{task_id}/skip")

    def flag(self, task_id: UUID, comment: str) -> None:
        self.request("PUT", f"/tasks/{task_id}/flag", json={"comment": comment})

    def flags(self, project_id: int) -> list[FlagOut]:
        return all_pages(partial(self._page, list[FlagOut], f"/projects/{project_id}/flags"))

    def disputes(self, project_id: int) -> Disputes:
        page = partial(self._page, Disputes, f"/projects/{project_id}/disputes")
        image_ids: list[UUID] = all_pages(lambda size, earlier: page(size, earlier).image_ids)
        return Disputes(total=len(image_ids), image_ids=image_ids)

    def open_case(self, image_id: UUID) -> Case:
        return self._call(Case, "POST", f"/images/{image_id}/case")

    def adjudicate(self, image_id: UUID, findings: Mapping[str, str], **extras: Any) -> ReadOut:
        return self._call(
            ReadOut, "PUT", f"/images/{image_id}/adjudication", json={"findings": dict(findings), **extras}
        )

    def reopen_case(self, image_id: UUID, **based_on: int) -> None:
        self.request("DELETE", f"/images/{image_id}/adjudication", params=based_on)

    # Cycles and models

    def start_cycle(self, project_id: int, **options: str | int | None) -> CycleOut:
        """`options` are `recipe`, `preset`, `network`, `at_once`, `retrain` and `batch_size`."""
        return self._call(CycleOut, "POST", f"/projects/{project_id}/cycles", json=options)

    def cycle(self, cycle_id: int) -> CycleOut:
        return self._call(CycleOut, "GET", f"/cycles/{cycle_id}")

    def cycles(self, project_id: int, limit: int | None = None) -> list[CycleOut]:
        """Newest first."""
        return all_pages(partial(self._page, list[CycleOut], f"/projects/{project_id}/cycles"), limit)

    def cancel_cycle(self, cycle_id: int) -> CycleOut:
        return self._call(CycleOut, "POST", f"/cycles/{cycle_id}/cancel")

    def wait_for_cycle(self, cycle_id: int, timeout: float = 3600) -> CycleOut:
        """The cycle once it has ended, however it ended."""
        started = time.monotonic()
        while (cycle := self.cycle(cycle_id)).state in ACTIVE:
            if (waited := time.monotonic() - started) > timeout:
                raise TimeoutError(f"Cycle {cycle_id} is still {cycle.state} after {timeout} s.")
            time.sleep(min(0.05 + waited / 20, 2))
        return cycle

    def models(self, project_id: int) -> list[ModelOut]:
        return self._call(list[ModelOut], "GET", f"/projects/{project_id}/models")

    def compare(self, project_id: int, version: int, against: int | None = None) -> VersionComparison:
        params = {"against": against} if against else {}
        return self._call(
            VersionComparison, "POST", f"/projects/{project_id}/models/{version}/compare", params=params
        )

    def pin(self, project_id: int, version: int | None) -> None:
        """Promote or roll back to a version, and keep it in service. With None, cycles choose again."""
        self.request("PUT", f"/projects/{project_id}/serving", json={"version": version})

    def download_model(self, project_id: int, version: int, part: str, into: IO[bytes]) -> None:
        """`part` is `file`, `encoder`, `onnx` or `card`."""
        self.download(f"/projects/{project_id}/models/{version}/{part}", into)

    def final_report(self, project_id: int) -> FinalReport:
        return self._call(FinalReport, "POST", f"/projects/{project_id}/reports", repeatable=False)

    def resume_cycles(self, project_id: int) -> None:
        self.request("POST", f"/projects/{project_id}/cycles/resume")

    def doubts(self, project_id: int) -> list[Doubt]:
        return self._call(list[Doubt], "GET", f"/projects/{project_id}/doubts")

    def curve(self, project_id: int) -> list[CurvePoint]:
        return self._call(list[CurvePoint], "GET", f"/projects/{project_id}/curve")

    def predict(self, project_id: int, files: Iterable[File]) -> list[Prediction]:
        return self.predict_with_thresholds(project_id, files).results

    def predict_with_thresholds(self, project_id: int, files: Iterable[File]) -> Predictions:
        return self._call(
            Predictions, "POST", f"/projects/{project_id}/predict", files=_parts("files", files)
        )

    # Synthetic images

    def synthetic(self, project_id: int) -> SyntheticReport:
        return self._call(SyntheticReport, "GET", f"/projects/{project_id}/synthetic")

    def generate(self, image_id: UUID, finding: str, **options: int | bool) -> Generated:
        """`options` are `present`, `count` and `seed`."""
        body = {"finding": finding, **options}
        return self._call(Generated, "POST", f"/images/{image_id}/generate", json=body, repeatable=False)

    def contact_sheet(self, project_id: int) -> list[UUID]:
        return self._call(ContactSheet, "POST", f"/projects/{project_id}/contact-sheet").image_ids

    def judge_sheet(
        self, project_id: int, implausible: Iterable[UUID], plausible: Iterable[UUID] = ()
    ) -> None:
        body = {"implausible": list(map(str, implausible)), "plausible": list(map(str, plausible))}
        self.request("PUT", f"/projects/{project_id}/contact-sheet", json=body)


def _user(name: str) -> str:
    return f"/users/{quote(name, safe='')}"


def _given(**params: Any) -> dict[str, Any]:
    return {name: value for name, value in params.items() if value is not None}


def _parts(field: str, files: Iterable[File]) -> list[tuple[str, tuple[str, bytes]]]:
    return [(field, (file.name, file.read_bytes()) if isinstance(file, Path) else file) for file in files]
