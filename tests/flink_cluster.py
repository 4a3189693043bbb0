"""A real, standing Flink with workers in their own processes, all in a network namespace."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import venv
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

ROOT = Path(__file__).parent.parent
JAR = ROOT / "tests/flink/target/job-server.jar"
HOME = ROOT / "tests/flink/target/distribution/pyflink"
INSTALLED = JAR.exists() and HOME.exists()
# The namespace is ours alone, so the usual ports are free.
EMBEDDED = ["--runner=FlinkRunner", "--parallelism=2", "--flink_version=1.20", f"--flink_job_server_jar={JAR}"]
WORKERS = ["--environment_type=EXTERNAL", "--environment_config=localhost:50000"]
STANDING = [*EMBEDDED, *WORKERS, "--flink_master=localhost:8081"]
# Short-lived programs start sooner without the optimising compiler.
_QUICK_START = "-XX:TieredStopAtLevel=1"

_CONFIG = """
jobmanager.rpc.address: localhost
jobmanager.memory.process.size: 1600m
taskmanager.host: localhost
taskmanager.memory.process.size: 2g
taskmanager.memory.jvm-metaspace.size: 640m
taskmanager.numberOfTaskSlots: 2
rest.address: localhost
restart-strategy.type: fixed-delay
restart-strategy.fixed-delay.attempts: 2
restart-strategy.fixed-delay.delay: 100 ms
"""
_NEW_SOCKET = "import socket, sys; socket.send_fds(socket.socket(fileno=0), [b'.'], [socket.socket().detach()])"


class Flink:
    """`with Flink(folder) as flink:`. Its workers run `flink.python`, which has Beamload installed and no source."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.python = folder / "venv/bin/python"
        self._own = {"FLINK_CONF_DIR": str(folder), "FLINK_LOG_DIR": str(folder), "FLINK_PID_DIR": str(folder)}
        self._own |= {"JAVA_TOOL_OPTIONS": f"{_QUICK_START} -Djava.io.tmpdir={folder}", "NO_GCE_CHECK": "true"}
        self._processes: list[subprocess.Popen[bytes]] = []
        self._listeners: list[socket.socket] = []

    def __enter__(self) -> Self:
        stock = (HOME / "conf/config.yaml").read_text()
        java_17 = next(line for line in stock.splitlines() if line.strip().startswith("all: --add-"))
        (self._folder / "config.yaml").write_text(f"{_CONFIG}env.java.opts.{java_17.strip()}\n")
        for name in ("log4j-console.properties", "log4j-cli.properties"):
            (self._folder / name).write_bytes((HOME / "conf" / name).read_bytes())
        holder = [sys.executable, str(ROOT / "scripts/isolated"), "sh", "-c", "echo; exec cat"]
        self._holder = subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
        if not self._holder.stdout or not self._holder.stdout.readline():
            raise RuntimeError("No network namespace could be made.")
        self._processes.append(self._holder)
        try:
            for part in ("jobmanager", "taskmanager"):
                self._start(part, [HOME / f"bin/{part}.sh", "start-foreground"])
            _install(self._folder)
            pool = [self.python, "-m", "apache_beam.runners.worker.worker_pool_main", "--service_port=50000"]
            self._pool = self._start("workers", [f"PATH={self.python.parent}:{os.environ['PATH']}", *pool])
            wait_for(lambda: self._slots() == 2)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for listener in self._listeners:
            listener.shutdown(socket.SHUT_RDWR)
            listener.close()
        for process in self._processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate()

    def inside(self, *command: Any) -> list[str]:
        """The command, made to run in the namespace."""
        as_user = ["--user", "--preserve-credentials"] if os.geteuid() else []
        settings = map("=".join, self._own.items())
        return ["nsenter", f"--target={self._holder.pid}", "--net", *as_user, "env", *settings, *map(str, command)]

    def popen(self, *command: Any, **options: Any) -> "subprocess.Popen[Any]":
        return subprocess.Popen(self.inside(*command), **options)

    def run(self, *command: Any, **options: Any) -> "subprocess.CompletedProcess[str]":
        """Standard error is part of the output."""
        piped = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
        with self.popen(*command, **piped, **options) as process:
            try:
                output, _ = process.communicate(timeout=200)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        return subprocess.CompletedProcess(command, process.returncode, output)

    def rest(self, path: str, method: str = "GET") -> Any:
        with self._socket() as connection:
            connection.connect(("127.0.0.1", 8081))
            connection.sendall(f"{method} /v1/{path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n".encode())
            return json.loads(connection.makefile("rb").read().partition(b"\r\n\r\n")[2])

    def jobs(self) -> list[dict[str, Any]]:
        """The newest last."""
        return sorted(self.rest("jobs/overview")["jobs"], key=lambda job: int(job["start-time"]))

    def cancel_jobs(self) -> None:
        for job in self.jobs():
            if job["end-time"] < 0:
                self.rest(f"jobs/{job['jid']}?mode=cancel", "PATCH")
        wait_for(lambda: all(job["end-time"] > 0 for job in self.jobs()))

    def worker_pids(self) -> list[int]:
        tasks = Path(f"/proc/{self._pool.pid}/task").iterdir()
        return [int(pid) for task in tasks for pid in (task / "children").read_text().split()]

    def reach(self, port: int) -> None:
        """Let the namespace reach one of the test's servers at its own address."""
        listener = self._socket()
        listener.bind(("127.0.0.1", port))
        listener.listen()
        self._listeners.append(listener)
        threading.Thread(target=_relay, args=(listener, port), daemon=True).start()

    def _socket(self) -> socket.socket:
        """One that belongs to the namespace."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self.popen(sys.executable, "-S", "-c", _NEW_SOCKET, stdin=theirs).wait()
            return socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])

    def _slots(self) -> int:
        assert all(process.poll() is None for process in self._processes), f"See the logs in {self._folder}."
        try:
            return int(self.rest("overview").get("slots-total", 0))
        except OSError:
            return 0

    def _start(self, name: str, command: list[Any]) -> "subprocess.Popen[bytes]":
        with (self._folder / f"{name}.out").open("w") as log:
            process = self.popen(*command, cwd=self._folder, stdout=log, stderr=log, start_new_session=True)
        self._processes.append(process)
        return process


def _install(folder: Path) -> None:
    """It borrows this environment's libraries, but not the hook that makes the source importable."""
    venv.create(folder / "venv", symlinks=True)
    site = next((folder / "venv/lib").glob("python*/site-packages"))
    (site / "libraries.pth").write_text("\n".join(path for path in sys.path if path.endswith("site-packages")))
    unwanted = shutil.ignore_patterns(".*", "*.egg-info", "build", "tests", "__pycache__")
    source = shutil.copytree(ROOT, folder / "source", ignore=unwanted)
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, f"--target={site}", source], check=True, capture_output=True)
    shutil.rmtree(source)


def wait_for(condition: Callable[[], object], seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "Waited in vain."
        time.sleep(0.2)


def _relay(listener: socket.socket, port: int) -> None:
    with suppress(OSError):
        while inside := listener.accept()[0]:
            outside = socket.create_connection(("127.0.0.1", port))
            for ends in ((inside, outside), (outside, inside)):
                ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=_copy, args=ends, daemon=True).start()


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)
