"""SeaweedFS as an S3 server on loopback, behind a relay that counts its requests and can be cut."""

import http.client
import json
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from tests.support.live import eventually, free_port, need

_KEY, _SECRET = "test-key", "test-secret"
_PORT_OPTIONS = [
    f"-{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
]
_OPTIONS = {
    "-dir": ".",
    "-ip": "127.0.0.1",
    "-ip.bind": "127.0.0.1",
    "-master.telemetry": "false",
    "-master.raftHashicorp": "true",  # with the next, it starts in seconds
    "-master.electionTimeout": "500ms",
    "-master.volumeSizeLimitMB": 256,
    "-volume.max": 1000,
    "-volume.minFreeSpace": 0,
    "-filer.localSocket": "filer",
    "-s3": "true",
    "-s3.config": "s3.json",
    "-s3.localSocket": "s3",
    "-s3.port.iceberg": 0,
}
_NUMBERS = count()


class Relay(ThreadingHTTPServer):
    """Passes reads on. `refusal` may give a status to answer with instead."""

    def __init__(self, port):
        self.requests, self.refusal = [], lambda path: None
        relay = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                relay.requests.append(self.path)
                if status := relay.refusal(self.path):
                    return self.send_error(status)
                with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                    connection.request(self.command, self.path, headers=dict(self.headers))
                    response = connection.getresponse()
                    body = response.read()
                self.send_response_only(response.status)
                for name, value in response.getheaders():
                    if name.lower() != "transfer-encoding":
                        self.send_header(name, value)
                self.end_headers()
                return self.wfile.write(body)

            do_HEAD = do_GET

            def log_message(self, *_):
                pass

        self.request_queue_size = 128
        super().__init__(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()


class Seaweed:
    """It sets the environment for good, so that no later use of S3 can look for keys on the network."""

    def __init__(self, folder):
        program, ports = (
            need("weed", "conda-forge's seaweedfs"),
            {name: free_port() for name in _PORT_OPTIONS},
        )
        self.relay, self.endpoint = Relay(ports["-s3.port"]), f"http://127.0.0.1:{ports['-s3.port']}"
        os.environ.update(
            AWS_EC2_METADATA_DISABLED="true",
            AWS_ACCESS_KEY_ID=_KEY,
            AWS_SECRET_ACCESS_KEY=_SECRET,
            AWS_DEFAULT_REGION="us-east-1",
            AWS_ENDPOINT_URL_S3=f"http://127.0.0.1:{self.relay.server_port}",
        )
        keys = [{"accessKey": _KEY, "secretKey": _SECRET}]
        user = {"name": "test", "credentials": keys, "actions": ["Admin", "Read", "List", "Write"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        with (folder / "log").open("w") as log:
            arguments = [f"{name}={value}" for name, value in (_OPTIONS | ports).items()]
            self._process = subprocess.Popen(
                [program, "server", *arguments], cwd=folder, stdout=log, stderr=log
            )
        import pyarrow.fs

        self.files = pyarrow.fs.S3FileSystem(
            access_key=_KEY,
            secret_key=_SECRET,
            region="us-east-1",
            endpoint_override=self.endpoint,
            allow_bucket_creation=True,
            allow_delayed_open=True,
        )
        try:
            eventually(self._takes_writes, 60)
        except BaseException:
            self.close()
            raise

    def _takes_writes(self):
        with suppress(OSError):
            Bucket(self).put({"probe": b"x"})
            return True

    def close(self):
        self._process.kill()
        self._process.wait()
        self.relay.shutdown()
        self.relay.server_close()


class Bucket:
    """A new one on the server."""

    def __init__(self, server):
        self.files, self.relay, self.name = server.files, server.relay, f"test{next(_NUMBERS)}"
        self.url, self.relay.refusal = f"s3://{self.name}", lambda path: None
        self.files.create_dir(self.name)

    def put(self, objects):
        def write(key):
            with self.files.open_output_stream(f"{self.name}/{key}", compression=None) as stream:
                stream.write(objects[key])

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(write, objects))

    def source(self, pattern, **settings):
        return {"type": "file", "path": f"{self.url}/{pattern}", "every": "50ms", **settings}

    def send(self, folder, lines):
        if lines:
            self.put({f"{folder}/{next(_NUMBERS):06}.ndjson": b"\n".join(lines)})
