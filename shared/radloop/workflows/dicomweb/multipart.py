"""multipart/related bodies."""

from collections.abc import Iterable, Iterator
from uuid import uuid4

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from radloop.errors import Invalid


def split_parts(content_type: str, body: bytes) -> list[bytes]:
    kind, options = parse_options_header(content_type)
    boundary = options.get(b"boundary")
    if kind != b"multipart/related" or not boundary:
        raise Invalid('The body must be multipart/related; type="application/dicom", with a boundary.')
    parts: list[list[bytes]] = []
    ended = []
    try:
        parser = MultipartParser(
            boundary,
            {
                "on_part_begin": lambda: parts.append([]),
                "on_part_data": lambda data, start, end: parts[-1].append(data[start:end]),
                "on_end": lambda: ended.append(True),
            },
        )
        parser.write(body[max(body.find(b"--" + boundary), 0) :])  # a preamble is allowed, and means nothing
    except FormParserError as error:
        raise Invalid("The multipart body is malformed.") from error
    if not ended:
        raise Invalid("The multipart body is cut off.")
    return [b"".join(pieces) for pieces in parts]


def join_parts(
    media_type: str, parts: Iterable[bytes], part_options: str = ""
) -> tuple[str, Iterator[bytes]]:
    """The Content-Type, and the body as it is made."""
    boundary = uuid4().hex

    def body() -> Iterator[bytes]:
        for part in parts:
            yield (
                f"--{boundary}\r\nContent-Type: {media_type}{part_options}\r\n\r\n".encode() + part + b"\r\n"
            )
        yield f"--{boundary}--".encode()

    return f'multipart/related; type="{media_type}"; boundary={boundary}', body()
