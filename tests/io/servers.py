"""A loopback HTTP server whose failures a test can script."""

import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from urllib.parse import unquote, urlsplit

from tests.factories import serve_http


@contextmanager
def serve_files(files):
    """Serve a mapping from path to content, and yield the handler class, whose attributes control the responses."""

    class FileHandler(BaseHTTPRequestHandler):
        url = None
        error_statuses = []  # the next requests get these
        truncation_count = 0  # this many responses end after 500 bytes
        supports_ranges = True
        extra_headers = {}
        seconds_per_byte = 0
        requested_paths = []
        requested_offsets = []

        def do_HEAD(self):
            self.send_headers()

        def do_GET(self):
            content = self.send_headers()
            if content is None:
                return
            self.requested_offsets.append(self.get_offset())
            if FileHandler.truncation_count:
                FileHandler.truncation_count -= 1
                self.wfile.write(content[:500])
                time.sleep(0.2)  # a client discards buffered bytes when the connection breaks
            elif self.seconds_per_byte:
                for byte in content:
                    self.wfile.write(bytes([byte]))
                    time.sleep(self.seconds_per_byte)
            else:
                self.wfile.write(content)

        def get_offset(self):
            return int(self.headers.get("Range", "bytes=0-")[6:-1]) if self.supports_ranges else 0

        def send_headers(self):
            self.requested_paths.append(self.path)
            content = files.get(unquote(urlsplit(self.path).path))
            offset = self.get_offset()
            if self.error_statuses:
                return self.send_error(self.error_statuses.pop(0))
            if content is None or offset >= len(content):
                return self.send_error(404 if content is None else 416)
            self.send_response(206 if offset else 200)
            for name, value in ({"Content-Length": len(content) - offset} | self.extra_headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            return content[offset:]

        def log_message(self, *arguments):
            pass

    with serve_http(FileHandler) as FileHandler.url:
        yield FileHandler
