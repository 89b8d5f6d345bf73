"""Times cold functions beside Python and the EB CLI. docs/dev/performance.md has the method.

The first argument is a folder of release builds. Any others are compared with it on an idle tick.
"""

import os
import ssl
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median

import boto3
from harness import BUCKET, EB_PROJECT, FUNCTIONS, Shell, sandbox, until

STARTS = 21
DEPLOYS = 11

PYTHON_FUNCTION = """
import http.client, os, boto3
clients = [boto3.client(s) for s in ("s3", "dynamodb", "elasticbeanstalk", "events")]
for method, path in ("GET", "next"), ("POST", "1/response"):
    api = http.client.HTTPConnection(os.environ["AWS_LAMBDA_RUNTIME_API"])
    api.request(method, "/2018-06-01/runtime/invocation/" + path, b"{}" * (method == "POST"))
    api.getresponse().read()
"""

Answer = Callable[[str, bytes], bytes]


@contextmanager
def serve(answer: Answer, tls: ssl.SSLContext | None = None) -> Iterator[int]:
    """Answers each path and body, with the headers that Lambda's runtime API sends."""

    class Handler(BaseHTTPRequestHandler):
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            size = int(self.headers.get("content-length", 0))
            body = answer(self.path, self.rfile.read(size))
            deadline = int(time.time() + 300) * 1000
            self.send_response(200)
            self.send_header("content-length", str(len(body)))
            self.send_header("lambda-runtime-aws-request-id", "1")
            self.send_header("lambda-runtime-deadline-ms", str(deadline))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        def handle_error(self, *_: object) -> None:
            """A function is killed once it has answered."""

    with Server(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_port
        server.shutdown()


def cold(
    shell: Shell, command: Sequence[str | Path], payload: bytes
) -> tuple[float, float, bytes]:
    """One invocation of a new process: milliseconds to its answer, peak MiB, the answer."""
    answered, ended = threading.Event(), threading.Event()
    results: list[tuple[float, str, bytes]] = []

    def runtime(path: str, body: bytes) -> bytes:
        if not path.endswith("/next"):
            results.append((time.perf_counter(), path, body))
            answered.set()
            ended.wait()
        return payload

    with serve(runtime) as port:
        environment = shell.but(
            AWS_LAMBDA_RUNTIME_API=f"127.0.0.1:{port}",
            AWS_LAMBDA_FUNCTION_NAME="benchmark",
            AWS_LAMBDA_FUNCTION_VERSION="$LATEST",
            AWS_LAMBDA_FUNCTION_MEMORY_SIZE="512",
        ).environment()
        began = time.perf_counter()
        with subprocess.Popen(
            command, env=environment, stdout=subprocess.DEVNULL
        ) as process:
            answered.wait(300)
            status = Path(f"/proc/{process.pid}/status").read_text()
            process.kill()
        ended.set()
    ((at, path, body),) = results
    assert path.endswith("/response"), body
    return (at - began) * 1000, int(status.split("VmHWM:")[1].split()[0]) / 1024, body


def start(
    name: str, shell: Shell, command: Sequence[str | Path], payload: bytes = b"{}"
) -> float:
    times, sizes, _ = zip(*(cold(shell, command, payload) for _ in range(STARTS)))
    print(f"{name}: {median(times):.1f} ms, {max(sizes):.1f} MiB")
    return float(median(times))


def cold_starts(shell: Shell, builds: list[Path]) -> None:
    python = start("Python with boto3", shell, [sys.executable, "-c", PYTHON_FUNCTION])
    slowest = max(start(name, shell, [builds[0] / name]) for name in FUNCTIONS)
    print(f"  {python / slowest:.1f} times faster")

    shell.run(
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=benchmark -keyout key.pem"
        " -out cert.pem -addext subjectAltName=IP:127.0.0.1"
        " -addext basicConstraints=CA:FALSE"
        " && cat /etc/ssl/certs/ca-certificates.crt cert.pem > roots.pem"
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(shell.folder / "cert.pem", shell.folder / "key.pem")
    for scheme, context in ("http", None), ("https", tls):
        with serve(lambda *_: b'{"Items": []}', context) as port:
            table = shell.but(
                AWS_ENDPOINT_URL=f"{scheme}://127.0.0.1:{port}",
                SSL_CERT_FILE=str(shell.folder / "roots.pem"),
            )
            for build in builds:
                name = f"an idle tick over {scheme}, {os.path.relpath(build)}"
                start(name, table, [build / "beanpole-reconcile"], b'{"task": "tick"}')


def deploys(shell: Shell) -> None:
    session = boto3.Session("sandbox", "sandbox", region_name="us-east-1")
    url = shell.variables["AWS_ENDPOINT_URL"]
    s3, eb = (session.client(s, endpoint_url=url) for s in ("s3", "elasticbeanstalk"))
    manifest = "environments: {shop-staging: {follow: 'v*', health: {watch: 0s}}}"
    s3.put_object(Bucket=BUCKET, Key="shop/beanpole.yml", Body=manifest)
    project = Shell(shell.folder / "project", shell.variables)
    project.write(".elasticbeanstalk/config.yml", EB_PROJECT)
    project.write("application.py", "")

    def timed(name: str, label: str, release: Callable[[], object]) -> float:
        """Milliseconds until Beanstalk's event that the update is starting."""
        time.sleep(2)
        began = time.time()
        release()
        time.sleep(2)
        until(lambda: shell.runs(name), label)
        events = eb.describe_events(EnvironmentName=name)["Events"]
        started = next(e for e in events if "update is starting" in e["Message"])
        return float(started["EventDate"].timestamp() - began) * 1000

    def ours(label: str) -> float:
        body = (shell.folder / shell.bundle(label)).read_bytes()
        place = {"Bucket": BUCKET, "Key": f"shop/{label}.zip"}
        return timed("shop-staging", label, lambda: s3.put_object(**place, Body=body))

    def theirs(label: str) -> float:
        command = f"deploy shop-prod --label {label} --nohang"
        return timed("shop-prod", label, lambda: project.eb(command))

    beanpole = median(ours(f"v{run}") for run in range(DEPLOYS))
    eb_deploy = median(theirs(f"eb{run}") for run in range(DEPLOYS))
    print(f"upload to update: {beanpole:.0f} ms; eb deploy: {eb_deploy:.0f} ms")
    print(f"  {eb_deploy / beanpole:.1f} times faster")


def main(builds: list[Path], folder: Path) -> None:
    with sandbox(folder) as shell:
        cold_starts(shell, builds)

    def invoke(path: str, payload: bytes) -> bytes:
        return cold(shell, [builds[0] / path.split("/")[3]], payload)[2]

    with (
        serve(invoke) as port,
        sandbox(folder, "--lambda-url", f"http://127.0.0.1:{port}") as shell,
    ):
        deploys(shell)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main([Path(build).resolve() for build in sys.argv[1:]], Path(scratch))
