import json
import socket
import ssl
import subprocess
from contextlib import ExitStack
from uuid import uuid4

import httpx2
import pytest
import trustme
from pynetdicom import AE

from tests.support.files import dicom_file, radiograph
from tests.support.processes import Up
from tests.support.programs import eventually, free_port, need


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    folder, authority, port = tmp_path_factory.mktemp("tls"), trustme.CA(), free_port()
    authority.cert_pem.write_to_path(folder / "authority.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    settings = {"tls_certificate": folder / "server.pem", "dicom_client_authority": folder / "authority.pem"}
    settings |= {"dicom_port": port, "dicom_callers": "PACS", "dicom_titles": "CHEST=1", "log_format": "json"}
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", str(folder / "authority.pem"))
        up = Up(stack, folder, **settings)
        up.project()
        yield up, authority, port


def test_the_web_port(secure):
    up, _, _ = secure
    assert "max-age" in up.admin.request("GET", "/me").headers["strict-transport-security"]
    token = up.admin.create_link("admin").url.split("#")[1]
    assert "Secure" in up.admin.http.post("/session/link", json={"token": token}).headers["set-cookie"]
    assert up.radloop("project", "list").returncode == 0
    with pytest.raises(httpx2.TransportError):
        httpx2.get(up.url.replace("https", "http"), trust_env=False)
    with pytest.raises(httpx2.ConnectError, match="CERTIFICATE"):
        httpx2.get(up.url, verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), trust_env=False)


def test_the_dicom_port_wants_tls_and_a_certificate_and_outlasts_a_silent_caller(secure):
    up, authority, port = secure

    def send(context):
        dataset, sender = radiograph(), AE("PACS")
        sender.acse_timeout = 10
        sender.add_requested_context(dataset.SOPClassUID, dataset.file_meta.TransferSyntaxUID)
        association = sender.associate(
            "127.0.0.1", port, ae_title="CHEST", tls_args=context and (context, "127.0.0.1")
        )
        if not association.is_established:
            return None
        status = association.send_c_store(dataset).Status
        association.release()
        return status

    anonymous, known = ssl.create_default_context(), ssl.create_default_context()
    authority.issue_cert("pacs.example").configure_cert(known)
    with socket.create_connection(("127.0.0.1", port)):
        assert (send(anonymous), send(known)) == (None, 0)
    plain = [need("echoscu"), "-aet", "PACS", "-aec", "CHEST", "127.0.0.1", str(port)]
    assert subprocess.run(plain, capture_output=True).returncode != 0
    assert up.admin.status(1).images == 1


def test_logs_are_json_with_request_ids_and_no_identifiers(secure):
    up, _, _ = secure
    project, request_id = up.project(), str(uuid4())
    files = [("SECRET name.dcm", dicom_file(PatientID="SECRET-1")), ("SECRET cut.dcm", dicom_file()[:400])]
    up.admin.upload_images(project, files, ["SECRET-2", ""])
    up.admin.http.post(
        f"/projects/{project}/images",
        content=b"--SECRET",
        headers={"Content-Type": "multipart/form-data; boundary=a"},
    )
    up.admin.http.get("/SECRET", headers={"X-Request-ID": "SECRET"})
    reply = up.admin.http.get(
        f"/projects/{project}/dicomweb/studies?PatientID=SECRET", headers={"X-Request-ID": request_id}
    )
    assert reply.headers["x-request-id"] == request_id
    [line] = eventually(
        lambda: [json.loads(each) for each in up.log.read_text().splitlines() if request_id in each]
    )
    assert (line["route"], line["status"], line["user_id"]) == (
        "/api/v1/projects/{project_id}/dicomweb/studies",
        200,
        1,
    )
    assert "SECRET" not in up.log.read_text() + up.admin.http.get(f"{up.url}/metrics").text


def test_metrics(secure):
    up, _, _ = secure
    text = eventually(
        lambda: (
            (t := up.admin.http.get(f"{up.url}/metrics").text).count('radloop_services{service="worker"} 1.0')
            and t
        )
    )
    assert 'radloop_up{part="broker"} 1.0' in text
    assert 'radloop_request_seconds_count{method="POST",route="/api/v1/projects",status="201"}' in text
