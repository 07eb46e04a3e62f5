"""What the stand-ins for cloud services share."""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class JsonApi(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self, found, code=200):
        body = json.dumps(found).encode()
        self.send_response(code)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def be_api_or_client(api, client):
    if sys.argv[1] != "serve":
        sys.exit(client())
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), api)
    print("serving", flush=True)
    server.serve_forever()
