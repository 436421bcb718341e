# /// script
# requires-python = ">=3.10"
# dependencies = ["nats-py[nkeys]>=2.9,<3"]
# ///
"""A remote worker that reports this machine's free disk space.

uv run disk_space.py nats://host:4222 [disk_space.nkey]
"""

import asyncio
import json
import shutil
import sys
from pathlib import Path

import nats
from nats.aio.msg import Msg

WORKER_ID = "disk_space"
TOOL = {
    "name": "disk_space",
    "description": "The free space on the worker's disk, in gigabytes.",
    "input_schema": {"type": "object", "properties": {}},
    "read_only": True,
}
ANNOUNCEMENT = json.dumps({"worker_id": WORKER_ID, "version": "0.1.0", "capabilities": ["disk_space"], "tools": [TOOL]})


async def answer(message: Msg) -> None:
    reply = {"task_id": json.loads(message.data)["task_id"], "worker_id": WORKER_ID}
    try:
        reply |= {"success": True, "result": {"free_gb": round(shutil.disk_usage("/").free / 1e9, 1)}}
    except OSError as error:
        reply |= {"success": False, "error": str(error)}
    await message.respond(json.dumps(reply).encode())


async def main(url: str, seed_file: str | None = None) -> None:
    seed = Path(seed_file).read_text().strip() if seed_file else None
    bus = await nats.connect(url, nkeys_seed_str=seed, max_reconnect_attempts=-1)

    async def announce(kind: str) -> None:
        await bus.publish(f"caesar.registry.{kind}", ANNOUNCEMENT.encode())

    async def on_roll_call(_: Msg) -> None:
        await announce("heartbeat")

    # With a queue group, replicas share the tasks.
    await bus.subscribe(f"caesar.dispatch.{WORKER_ID}", queue=WORKER_ID, cb=answer)
    await bus.subscribe("caesar.registry.rollcall", cb=on_roll_call)
    await announce("hello")
    try:
        while True:
            await asyncio.sleep(10)
            await announce("heartbeat")
    finally:
        await announce("goodbye")
        await bus.drain()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:3]))
