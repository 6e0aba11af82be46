"""A real server in its own process, and requests to it."""

import json
import re
import subprocess
import sys
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.request import Request, urlopen

MARKUP_LABEL = "<img src=x onerror=alert(1)>"
DOT = [[1], [1]]


@contextmanager
def start_server(*arguments, **popen_options):
    """Yield the server's URL. The server is then killed, with no chance to clean up."""
    command = [sys.executable, "-m", "pipeline", "serve", "--port", "0", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **popen_options) as server:
        try:
            yield read_url(server.stderr)
        finally:
            server.kill()


def read_url(log):
    lines = []
    for line in log:
        if match := re.search(r"http://127.0.0.1:\d+", line):
            return match[0]
        lines.append(line)
    raise AssertionError(f"the server did not start:\n{''.join(lines)}")


def send_request(url, path, body=None, method=None, **headers):
    """Return the status and the body of the response, which is parsed if it is JSON."""
    data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
    request = Request(f"{url}/api/{path}", data, {"Content-Type": "application/json"} | headers, method=method)
    try:
        response = urlopen(request)
    except HTTPError as error:
        response = error
    with response:
        is_json = response.headers.get_content_type() == "application/json"
        return response.status, json.load(response) if is_json else response.read()


def save_drawing(url, body, **headers):
    return send_request(url, "collection", body, **{"Origin": url} | headers)


def make_stroke(y, point_count=3):
    return [list(range(point_count)), [y] * point_count, [index / 100 for index in range(point_count)]]
