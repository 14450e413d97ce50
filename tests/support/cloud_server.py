"""The Messages API as Bedrock, Vertex and Foundry serve it: their paths, sign-in and framing."""

import base64
import json
import re
import struct
from urllib.parse import unquote
from zlib import crc32

from tests.support import anthropic_server
from tests.support.anthropic_server import AnthropicServer

ACCESS_KEY = "AKIADUMMY"
BEDROCK = re.compile(r"/model/(.+)/invoke-with-response-stream")
VERTEX = re.compile(r"/v1/projects/dummy/locations/global/.*/models/(.+):streamRawPredict")


class CloudServer(AnthropicServer):
    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = _Handler


class _Handler(anthropic_server._Handler):
    def is_authorised(self):
        signed = f"AWS4-HMAC-SHA256 Credential={ACCESS_KEY}/"
        return (self.headers["authorization"] or "").startswith(signed) or super().is_authorised()

    def read_body(self):
        """Two of the clouds take the model in the path, and the API's version in the body."""
        body = super().read_body()
        for pattern in (BEDROCK, VERTEX):
            if found := pattern.fullmatch(self.path):
                assert body.pop("anthropic_version") and "model" not in body
                return body | {"model": unquote(found[1])}
        assert self.path == "/anthropic/v1/messages"
        return body

    def event(self, type, **fields):
        if not BEDROCK.fullmatch(self.path):
            return super().event(type, **fields)
        chunk = base64.b64encode(json.dumps({"type": type, **fields}).encode()).decode()
        return self.write(_event_stream_frame(json.dumps({"bytes": chunk}).encode()))


def _event_stream_frame(payload):
    names = {b":message-type": b"event", b":event-type": b"chunk"}
    headers = b"".join(
        struct.pack(f">B{len(name)}sBH", len(name), name, 7, len(value)) + value
        for name, value in names.items()
    )
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + struct.pack(">I", crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", crc32(frame))
