"""From an event to its action on one real Home Assistant, for its own engine, CAESAR and AppDaemon.

reaction.py CAESAR APPDAEMON HOUSE_FOLDER COUNT, with the settings that tests/rig/home-assistant prints in the
environment. Each engine toggles one helper when another changes. Both times are Home Assistant's own.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path
from typing import Any

from websockets.sync.client import connect

URL, TOKEN = os.environ["CAESAR_HA__URL"], os.environ["CAESAR_HA__TOKEN"]
APP = """
import hassapi
class Follow(hassapi.Hass):
    def initialize(self):
        follow = lambda *_, **__: self.call_service("input_boolean/toggle", entity_id="input_boolean.appdaemon_effect")
        self.listen_state(follow, "input_boolean.appdaemon_cause")
"""


class House:
    def __init__(self, socket: Any) -> None:
        self.socket, self.last_id = socket, 0
        socket.recv()
        socket.send(json.dumps({"type": "auth", "access_token": TOKEN}))
        self.send("subscribe_events", event_type="state_changed")

    def send(self, kind: str, **fields: Any) -> None:
        self.last_id += 1
        self.socket.send(json.dumps({"id": self.last_id, "type": kind, **fields}))

    def reaction_ms(self, engine: str) -> float | None:
        """None if the engine does not react within two seconds."""
        cause, effect = (f"input_boolean.{engine}_{role}" for role in ("cause", "effect"))
        self.send("call_service", domain="input_boolean", service="toggle", target={"entity_id": cause})
        fired: dict[str, datetime] = {}
        while not (cause in fired and effect in fired):
            try:
                event = json.loads(self.socket.recv(2)).get("event")
            except TimeoutError:
                return None
            if event:
                fired[event["data"]["entity_id"]] = datetime.fromisoformat(event["time_fired"])
        return (fired[effect] - fired[cause]).total_seconds() * 1000


def automation(engine: str) -> str:
    trigger = {"trigger": "state", "entity_id": f"input_boolean.{engine}_cause"}
    action = {"action": "input_boolean.toggle", "entity_id": f"input_boolean.{engine}_effect"}
    return json.dumps([{"id": engine, "mode": "parallel", "triggers": trigger, "actions": action}])


def start_caesar(binary: str, folder: Path) -> subprocess.Popen[bytes]:
    (folder / "automations.yaml").write_text(automation("caesar"))
    (folder / "policy.yaml").write_text("allowed_services: [input_boolean.toggle]")
    (folder / ".env").write_text(
        "CAESAR_PROACTIVE__AUTOMATIONS_PATH=automations.yaml\nCAESAR_POLICY__RULES_PATH=policy.yaml\n"
        "CAESAR_SERVER__PORT=18765\n"
    )
    return subprocess.Popen([binary, "praetor", "serve"], cwd=folder, stderr=subprocess.DEVNULL)


def start_appdaemon(binary: str, folder: Path) -> subprocess.Popen[bytes]:
    (folder / "apps").mkdir()
    (folder / "apps/follow.py").write_text(APP)
    (folder / "apps/apps.yaml").write_text("follow: {module: follow, class: Follow}")
    settings = {"latitude": 0, "longitude": 0, "elevation": 0, "time_zone": "UTC"}
    plugins = {"HASS": {"type": "hass", "ha_url": URL, "token": TOKEN}}
    (folder / "appdaemon.yaml").write_text(json.dumps({"appdaemon": settings | {"plugins": plugins}}))
    return subprocess.Popen([binary, "-c", folder], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def cpu_ms(process: subprocess.Popen[bytes]) -> float:
    return sum(int(stat.read_text().split()[0]) for stat in Path(f"/proc/{process.pid}/task").glob("*/schedstat")) / 1e6


def measure(house: House, engine: str, process: subprocess.Popen[bytes] | None, count: int) -> None:
    if all(house.reaction_ms(engine) is None for _ in range(30)):
        sys.exit(f"{engine} does not react")
    times, cpu_before = [], cpu_ms(process) if process else 0.0
    for _ in range(count):
        time.sleep(0.05)
        times.append(house.reaction_ms(engine) or float("inf"))
    cpu = f", CPU {(cpu_ms(process) - cpu_before) / count:.2f} ms" if process else ""
    print(f"{engine:<10} median {statistics.median(times):.2f} ms, p99 {sorted(times)[count * 99 // 100]:.2f} ms{cpu}")


def main() -> None:
    caesar, appdaemon, house_folder, count = sys.argv[1:]
    with connect(URL.replace("http", "ws") + "/api/websocket", proxy=None) as socket:
        house = House(socket)
        for engine in ("builtin", "caesar", "appdaemon"):
            for role in ("cause", "effect"):
                house.send("input_boolean/create", name=f"{engine} {role}")
        Path(house_folder, "automations.yaml").write_text(automation("builtin"))
        house.send("call_service", domain="automation", service="reload")
        measure(house, "builtin", None, int(count))
        for engine, start, binary in (("caesar", start_caesar, caesar), ("appdaemon", start_appdaemon, appdaemon)):
            with tempfile.TemporaryDirectory() as folder, start(binary, Path(folder)) as process:
                try:
                    measure(house, engine, process, int(count))
                finally:
                    process.kill()


if __name__ == "__main__":
    main()
