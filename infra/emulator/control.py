"""Starts and stops the emulator for infra/local-stack. Only `export` lines go to standard output."""

import fcntl
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import deploy

START_LIMIT_S = 180


class Emulator:
    """The emulator that belongs to one folder."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.record = folder / "emulator.json"
        self.scratch = folder / "emulator-scratch"
        self.log = folder / "emulator.log"

    def running(self) -> dict[str, int] | None:
        """Its pid and port. It holds a lock while it lives, so a reused pid is never taken for it."""
        with (self.folder / "emulator.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return dict(json.loads(self.record.read_text()))
        return None

    def environment(self, port: int) -> dict[str, str]:
        """Leaves out the user's AWS settings, which functions would inherit and reach AWS with."""
        kept = ("PATH", "LANG", "LOG_LEVEL", "TIDEGATE_LOCAL_STACK_OWNER")
        return {
            **{name: os.environ[name] for name in kept if name in os.environ},
            **deploy.client_settings(port),
            "HOME": str(self.scratch),
            "TMPDIR": str(self.scratch),
            "BIND_HOST": "127.0.0.1",
            "MINISTACK_HOST": "127.0.0.1",
            "GATEWAY_PORT": str(port),
            "LAMBDA_EXECUTOR": "local",
            "AUTH": "true",
            "SFTP_ENABLED": "0",
            "IOT_MTLS_ENABLED": "0",
            "DOCKER_HOST": f"unix://{self.scratch}/no-docker",
        }

    def start(self) -> int:
        if running := self.running():
            return running["port"]
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port: int = probe.getsockname()[1]
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir()
        with self.log.open("w") as log, (self.folder / "emulator.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            process = subprocess.Popen(
                [sys.executable, str(Path(__file__).with_name("serve.py"))],
                env=self.environment(port),
                cwd=self.scratch,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
        self.record.write_text(json.dumps({"pid": process.pid, "port": port}))
        deadline = time.monotonic() + START_LIMIT_S
        while process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return port
            time.sleep(0.1)
        self.stop()
        raise deploy.Failure(f"the emulator did not start; see {self.log}")

    def stop(self) -> None:
        if running := self.running():
            # It keeps nothing on disk, and its functions are in its process group.
            os.killpg(running["pid"], signal.SIGKILL)
            while self.running():
                time.sleep(0.05)
        self.record.unlink(missing_ok=True)
        shutil.rmtree(self.scratch, ignore_errors=True)


def up(emulator: Emulator, with_stack: bool) -> None:
    name = os.environ.get("TIDEGATE_LOCAL_STACK_NAME", "tidegate")
    if with_stack:
        parameters = deploy.read_parameters(os.environ.get("TIDEGATE_STACK_PARAMETERS", ""))
        binaries = deploy.find_binaries(Path(os.environ["TIDEGATE_FUNCTIONS_DIR"]))
    port = emulator.start()
    exports = deploy.client_settings(port)
    if with_stack:
        deploy.deploy(port, name, binaries, parameters)
        exports["TIDEGATE_STACK"] = name
    for key, value in exports.items():
        print(f"export {key}={shlex.quote(value)}")


def main() -> None:
    emulator = Emulator(Path(os.environ["TIDEGATE_LOCAL_STACK_DIR"]).resolve())
    with (emulator.folder / "control.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            if sys.argv[1] == "down":
                emulator.stop()
            else:
                up(emulator, with_stack=sys.argv[1] == "up")
        except deploy.Failure as failure:
            sys.exit(f"error: {failure}")


if __name__ == "__main__":
    main()
