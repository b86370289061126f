"""A loopback HTTP server with Zenodo's URL layout, and builders of the archives that it serves."""

import hashlib
import io
import json
import struct
import tarfile
import threading
import zipfile
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from lipread_core.corpora import download
from lipread_core.corpora.sources import read_corpus_info


def build_zip(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def build_tar(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def build_rar(files):
    """A RAR 4 archive without compression."""

    def build_block(kind, flags, body):
        header = struct.pack("<BHH", kind, flags, 7 + len(body)) + body
        return struct.pack("<H", zlib.crc32(header) & 0xFFFF) + header

    archive = b"Rar!\x1a\x07\x00" + build_block(0x73, 0, bytes(6))
    for name, content in files.items():
        fields = (
            len(content),
            len(content),
            3,
            zlib.crc32(content),
            0,
            20,
            0x30,
            len(name),
            0o100644,
        )
        archive += (
            build_block(0x74, 0x8000, struct.pack("<IIBIIBBHI", *fields) + name.encode()) + content
        )
    return archive + build_block(0x7B, 0x4000, b"")


@pytest.fixture
def download_server(empty_home, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.removesuffix("?download=1").rsplit("/", 1)[1]
            server.requested_names.append(name)
            file_entries = [{"key": key, "checksum": compute_checksum(key)} for key in server.files]
            body = (
                json.dumps({"files": file_entries}).encode()
                if "/api/" in self.path
                else server.files.get(name)
            )
            offset = int(self.headers.get("Range", "=0-").split("=")[1][:-1])
            success_status = 206 if offset else 200
            self.send_response(success_status if body else 404)
            if server.sends_content_length:
                self.send_header("Content-Length", str(len(body) - offset))
            self.end_headers()
            server.sent_bytes += self.wfile.write((body or b"")[offset : server.max_bytes])

    def compute_checksum(name):
        return f"md5:{hashlib.md5(server.files.get(name, b'')).hexdigest()}"

    def read_corpus_info_with_test_checksums(corpus):
        corpus_info = read_corpus_info(corpus)
        corpus_info["download"]["checksums"] = {
            name: compute_checksum(name) for name in corpus_info["download"]["checksums"]
        }
        return corpus_info

    monkeypatch.setattr(download, "read_corpus_info", read_corpus_info_with_test_checksums)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requested_names = []
        server.max_bytes = None  # Responses are truncated at this byte offset.
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.sent_bytes = 0
        server.sends_content_length = False
        server.files = {f"s{n}.zip": build_zip({f"s{n}/a.mpg": "video"}) for n in (1, 2)}
        server.files["alignments.zip"] = build_zip({"alignments/s1/a.align": "0 9000 bin"})
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def list_files(directory):
    return sorted(
        file.relative_to(directory).as_posix() for file in directory.rglob("*") if file.is_file()
    )
