"""A private PostgreSQL server on this machine, for trying things out and for tests."""

import glob
import os
import pwd
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

import platformdirs

from transforms.errors import LoadError

_INSTALL_ADVICE = (
    "PostgreSQL's server programs were not found. Install them (apt-get install postgresql, or "
    "conda install -c conda-forge postgresql), or name a running server with --output=postgresql://..."
)


def home() -> Path:
    """Where the private server and any programs fetched for it live."""
    # Root's server runs as another user, who cannot enter root's home.
    default = "/var/lib/beamload" if os.geteuid() == 0 else platformdirs.user_data_dir("beamload")
    return Path(os.environ.get("BEAMLOAD_HOME", default)).absolute()


def find_programs() -> Path:
    """The folder of initdb and pg_ctl. Those that the set-up script fetched come first, then the newest of Debian's."""
    debian = sorted(
        glob.glob("/usr/lib/postgresql/*/bin"), key=lambda path: float(Path(path).parent.name), reverse=True
    )
    found = shutil.which("initdb", path=os.pathsep.join([str(home() / "postgresql/bin"), *debian, *os.get_exec_path()]))
    if found is None:
        raise LoadError(_INSTALL_ADVICE)
    return Path(found).resolve().parent


class LocalServer:
    """A server in `folder`. By default it listens only on a socket there, which other users cannot reach."""

    def __init__(self, folder: Path, settings: Mapping[str, object] | None = None) -> None:
        self.data = folder
        self._settings = {
            "listen_addresses": "",
            "port": 5432,
            "unix_socket_directories": f'"{folder}"',
            **(settings or {}),
        }
        self.programs = find_programs()
        # PostgreSQL refuses to run as root.
        self._owner = None if os.geteuid() else pwd.getpwnam("postgres" if _has_user("postgres") else "nobody")

    @property
    def url(self) -> str:
        return f"postgresql://postgres@/postgres?host={quote(str(self.data))}&port={self._settings['port']}"

    @property
    def stop_command(self) -> str:
        prefix = ["runuser", "-u", self._owner.pw_name, "--"] if self._owner else []
        return shlex.join([*prefix, str(self.programs / "pg_ctl"), "stop", "-D", str(self.data)])

    def start(self) -> None:
        """Create and start the server, as far as that is still to do. It keeps running until it is stopped."""
        if not (self.data / "PG_VERSION").exists():
            self.data.mkdir(0o700, parents=True, exist_ok=True)
            self.give(self.data)
            self._run("initdb", "--auth=trust", "--encoding=UTF8", "--no-locale", "--username=postgres", "--no-sync")
        if self._run("pg_ctl", "status", check=False):
            options = shlex.join(f"--{name}={value}" for name, value in self._settings.items())
            self._run("pg_ctl", "start", "--wait", f"--log={self.data / 'server.log'}", f"--options={options}")

    def stop(self, mode: str = "fast") -> None:
        self._run("pg_ctl", "stop", f"--mode={mode}")

    def give(self, path: Path) -> None:
        """Make a file the server's own."""
        if self._owner:
            os.chown(path, self._owner.pw_uid, self._owner.pw_gid)

    def _run(self, program: str, *arguments: str, check: bool = True) -> int:
        done = subprocess.run(
            [self.programs / program, f"--pgdata={self.data}", *arguments],
            capture_output=True,
            text=True,
            cwd="/",
            user=self._owner and self._owner.pw_uid,
            group=self._owner and self._owner.pw_gid,
            extra_groups=self._owner and [],
            start_new_session=True,
        )
        if check and done.returncode:
            raise LoadError(
                f"The local PostgreSQL's {program} failed: {done.stderr.strip()} Its files are in {self.data}."
            )
        return done.returncode


def _has_user(name: str) -> bool:
    return any(user.pw_name == name for user in pwd.getpwall())
