"""Small files that claim to be huge. They are read in a process that cannot get 1 GB more memory."""

import json
import struct
import subprocess
import sys
import zipfile
import zlib

import imagecodecs
import pytest
from pydicom import uid

from radloop.inputs.errors import Unreadable
from radloop.rules.images import uploads
from tests.imaging.test_pixels import EIGHT, TWELVE, compressed, shown
from tests.support.files import dicom_file, item, noise_png, picture_file, zip_file

CAPPED = """
import json, resource, sys
from pathlib import Path
import psutil
from radloop.rules.images.uploads import Upload, unpack
from radloop.imaging.radiograph.decode import decode
from radloop.inputs.errors import Unreadable
from radloop.platform.keys import Keys

resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**29,) * 2)
reasons = {}
for path in Path(sys.argv[1]).iterdir():
    [found] = unpack([Upload(path.name, path.read_bytes())])
    try:
        reasons[path.name] = getattr(found, "reason", None) or decode(found.name, found.data, Keys("k")) and "accepted"
    except Unreadable as error:
        reasons[path.name] = str(error)
print(json.dumps(reasons))
"""


def resized(data, marker, offset, size):
    at = data.index(marker) + offset
    return data[:at] + size + data[at + len(size) :]


def deflated_zeros(mebibytes):
    compressor = zlib.compressobj(wbits=-15)
    return (
        compressor.compress(bytes(2**20)) + compressor.flush(zlib.Z_FULL_FLUSH)
    ) * mebibytes + compressor.flush()


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap works on Linux only")
def test_oversized_input_is_refused_before_it_is_allocated(tmp_path):
    png = resized(noise_png(), b"IHDR", 4, struct.pack(">II", 60000, 60000))
    png = resized(png, b"IHDR", 17, struct.pack(">I", zlib.crc32(png[12:29])))
    jpeg = resized(picture_file(EIGHT, "JPEG"), b"\xff\xc0", 5, struct.pack(">HH", 60000, 60000))
    j2k = resized(
        picture_file(TWELVE, "JPEG2000", no_jp2=True),
        b"\xff\x4f\xff\x51",
        8,
        struct.pack(">II", 90000, 90000),
    )
    jls = resized(bytes(imagecodecs.jpegls_encode(TWELVE)), b"\xff\xf7", 5, struct.pack(">HH", 60000, 60000))
    syntax = uid.DeflatedExplicitVRLittleEndian.encode()
    meta = bytes(128) + b"DICM" + struct.pack("<HH2sH", 2, 0x10, b"UI", len(syntax)) + syntax
    nested = item()
    for _ in range(40):
        nested = item(AnatomicRegionSequence=[nested])
    with (
        zipfile.ZipFile(tmp_path / "zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as bomb,
        bomb.open("a", "w") as member,
    ):
        for _ in range(1100):
            member.write(bytes(2**20))
    cases = {
        "png": (png, "too large"),
        "jpeg": (jpeg, "too large"),
        "dicom": (dicom_file(Rows=60000, Columns=60000), "too large"),
        "frames": (dicom_file(NumberOfFrames=10**9), "frames"),
        "jpeg in dicom": (compressed(uid.JPEGBaseline8Bit, jpeg, EIGHT, 8), "unlike its header"),
        "j2k in dicom": (compressed(uid.JPEG2000Lossless, j2k), "unlike its header"),
        "jls in dicom": (compressed(uid.JPEGLSLossless, jls), "unlike its header"),
        "deflated": (meta + deflated_zeros(2000), "inflates"),
        "sequences": (dicom_file(AnatomicRegionSequence=[nested]), "nested deeper"),
        "zips": (zip_file({"a": zip_file({"b": zip_file({"c": b""})})}), "nested deeper"),
        "zip": ((tmp_path / "zip").read_bytes(), "expands past"),
    }
    for name, (data, _) in cases.items():
        (tmp_path / name).write_bytes(data)
    reasons = json.loads(subprocess.check_output([sys.executable, "-c", CAPPED, tmp_path], timeout=120))
    assert {name: reasons[name] for name, (_, cause) in cases.items() if cause not in reasons[name]} == {}


def test_zips_inside_a_zip_share_one_budget(monkeypatch):
    monkeypatch.setattr(uploads, "MAX_ARCHIVE_FILES", 8)
    inner = zip_file({str(n): b"" for n in range(5)})
    *files, refusal = uploads.unpack([uploads.Upload("outer", zip_file({"a": inner, "b": inner}))])
    assert (len(files), "expands past" in refusal.reason) == (5, True)


def test_a_5000_pixel_radiograph_is_within_the_limits():
    assert shown(dicom_file(values=TWELVE[:40, :40].repeat(125, 0).repeat(125, 1))).shape == (5000, 5000)
    with pytest.raises(Unreadable, match="too large"):
        shown(dicom_file(Rows=8001, Columns=8000))
