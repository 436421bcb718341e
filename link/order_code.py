"""Writes code-order.ld from the functions that a daemon runs: order_code.py UNSTRIPPED_RELEASE_BINARY.

It needs valgrind. A list that is out of date costs only memory, so it is enough to run this before a release.
"""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

BINARY = Path(sys.argv[1]).resolve()
LONGEST = 90
HEADING = "/* Written by order_code.py. See build.rs. */"


def trace(folder: Path, *command: str) -> set[str]:
    """The functions that run in a start, a health check and a stop."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {
        "SERVER__PORT": port,
        "POLICY__RULES_PATH": "policy.yaml",
        "LLM__OPENAI__BASE_URL": "http://127.0.0.1:1",
    }
    environment = {"PATH": os.environ["PATH"], **{f"CAESAR_{name}": str(value) for name, value in settings.items()}}
    profile = folder / "profile"
    valgrind = ["valgrind", "-q", "--tool=callgrind", "--demangle=no", f"--callgrind-out-file={profile}"]
    with subprocess.Popen(
        [*valgrind, BINARY, *command], cwd=folder, env=environment, stdout=subprocess.DEVNULL
    ) as daemon:
        try:
            while not is_well(port):
                assert daemon.poll() is None, "the daemon exited"
                time.sleep(0.2)
            time.sleep(5)
        finally:
            daemon.terminate()
    return set(re.findall(r"^c?fn=\(\d+\) ([\w$.]+)", profile.read_text(), re.MULTILINE))


def is_well(port: int) -> bool:
    try:
        return bool(json.load(urllib.request.urlopen(f"http://127.0.0.1:{port}/healthz", timeout=30))["status"] == "ok")
    except OSError:
        return False


def pattern(symbol: str) -> str:
    """Without the hashes and numbers that change from build to build."""
    symbol = re.sub(r"17h[0-9a-f]{16}E.*", "17h*", symbol)
    symbol = re.sub(r"Cs[0-9a-zA-Z]+_", "Cs*_", re.sub(r"(\.llvm)?\.\d+$", "*", symbol))
    return symbol if len(symbol) <= LONGEST else symbol[:LONGEST].rstrip("*") + "*"


def main() -> None:
    listed = subprocess.check_output(["nm", "--defined-only", BINARY], text=True).splitlines()
    own = {line.split()[-1] for line in listed}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "policy.yaml").write_text("allowed_tools: [calculator]")
        subprocess.run([BINARY, "praetor", "migrate"], cwd=folder, env={}, check=True)
        # What every daemon runs comes first, and then what one with a house does.
        tiers = [trace(folder, "praetor", "serve"), trace(folder, "up", "--demo")]
    patterns = dict.fromkeys(pattern(symbol) for tier in tiers for symbol in sorted(tier & own))
    # Code that runs once, at the start, is often marked as unlikely.
    lines = "".join(f"*(.text.{text})\n" for text in ["unlikely.*", *patterns])
    Path(__file__).with_name("code-order.ld").write_text(
        f"{HEADING}\nSECTIONS {{ .text.hot : {{\n{lines}}} }} INSERT BEFORE .text;\n"
    )


main()
