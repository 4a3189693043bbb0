"""A real OpenTSDB on a standalone HBase, from the jars that scripts/setup-opentsdb fetches. Both stay on loopback."""

import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

import requests

HERE = Path(__file__).parent / "opentsdb"
INSTALLED = (HERE / "tsd/target/ready").exists()
# Short-lived programs start sooner without the optimising compiler.
QUICK_START = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
_OPENED = ["java.nio", "sun.nio.ch", "java.lang", "java.lang.reflect", "jdk.internal.misc"]
_LOGBACK = """<configuration>
  <appender name="out" class="ch.qos.logback.core.ConsoleAppender">
    <encoder><pattern>%msg%n</pattern></encoder>
  </appender>
  <root level="ERROR"><appender-ref ref="out"/></root>
</configuration>"""


class OpenTsdb:
    """`with OpenTsdb(folder) as server:` serves at `server.url`. Its settings are stock, but it creates metrics."""

    def __init__(self, folder: Path, flags: Sequence[str] = QUICK_START) -> None:
        self._folder, self._flags = Path(folder), flags
        self.processes: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> Self:
        try:
            self._start_hbase()
            self.url = self.start_daemon({"tsd.core.auto_create_metrics": "true"})
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.processes:
            process.kill()
            process.wait()

    def start_daemon(self, settings: Mapping[str, object]) -> str:
        """One more daemon on the same data. Returns its URL."""
        (port,) = _free_ports(1)
        file = self._folder / f"tsd-{port}.conf"
        settings = {
            "tsd.network.bind": "127.0.0.1",
            "tsd.network.port": port,
            "tsd.http.staticroot": self._folder,
            "tsd.http.cachedir": self._folder,
            "tsd.storage.hbase.zk_quorum": f"127.0.0.1:{self._zookeeper}",
            **settings,
        }
        file.write_text("".join(f"{name} = {value}\n" for name, value in settings.items()))
        (self._folder / "logback.xml").write_text(_LOGBACK)
        self._serve(self._java("tsd", "net.opentsdb.tools.TSDMain", f"--config={file}"), port)
        return f"http://127.0.0.1:{port}"

    def read(self, metric: str) -> dict[tuple[str, ...], dict[int, Any]]:
        """Each series by its sorted `key=value` tags, with its values by millisecond."""
        query = {"start": 1_500_000_000, "end": 1_900_000_000, "msResolution": True}
        reply = requests.post(
            f"{self.url}/api/query", json=query | {"queries": [{"metric": metric, "aggregator": "none"}]}, timeout=120
        )
        if "No such name" in reply.text[:500]:
            return {}
        assert reply.ok, reply.text[:500]
        return {
            tuple(sorted(map("=".join, series["tags"].items()))): {int(at): v for at, v in series["dps"].items()}
            for series in reply.json()
        }

    def _start_hbase(self) -> None:
        self._zookeeper, master, region = _free_ports(3)
        settings = {
            "hbase.tmp.dir": self._folder / "data",
            "hbase.wal.provider": "filesystem",
            "hbase.unsafe.stream.capability.enforce": "false",
            "hbase.zookeeper.quorum": "127.0.0.1",
            "hbase.zookeeper.property.clientPort": self._zookeeper,
            "hbase.master.hostname": "localhost",
            "hbase.master.ipc.address": "127.0.0.1",
            "hbase.master.port": master,
            "hbase.master.info.port": -1,
            "hbase.master.wait.on.regionservers.maxtostart": 1,
            "hbase.unsafe.regionserver.hostname": "localhost",
            "hbase.regionserver.ipc.address": "127.0.0.1",
            "hbase.regionserver.port": region,
            "hbase.regionserver.info.port": -1,
        }
        self._folder.mkdir(parents=True, exist_ok=True)
        entries = "".join(f"<property><name>{k}</name><value>{v}</value></property>" for k, v in settings.items())
        (self._folder / "hbase-site.xml").write_text(f"<configuration>{entries}</configuration>")
        self._serve(self._java("hbase", "org.apache.hadoop.hbase.master.HMaster", "start"), master)
        created = subprocess.run(self._java("hbase", str(HERE / "hbase/Tables.java")), capture_output=True, timeout=200)
        assert created.returncode == 0, created.stderr.decode()

    def _java(self, server: str, *arguments: str) -> list[str]:
        opens = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _OPENED]
        path = f"{self._folder}:{HERE / server}/target/dependency/*"
        return ["java", "-Xmx1g", *self._flags, *opens, "-cp", path, *arguments]

    def _serve(self, command: Sequence[str], port: int) -> None:
        log = self._folder / f"{port}.log"
        with log.open("w") as output:
            self.processes.append(process := subprocess.Popen(command, stdout=output, stderr=output, cwd=self._folder))
        deadline = time.monotonic() + 120
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                return
            time.sleep(0.1)
        raise RuntimeError(f"The server did not start:\n{log.read_text()[-3000:]}")


def _free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]
