"""A CAESAR environment: an MCP server on standard input and output. Log to standard error.

Try it with: caesar run --plugin my_plugin --goal "set the dial to 7"
"""

import json
import os
import re
import sys
import urllib.request
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]

world = {"dial": 0}


def turn(arguments: Json) -> Json:
    """Sets the dial."""
    world["dial"] = arguments["to"]
    return dict(world)


def encode_task(arguments: Json) -> Json:
    world["dial"] = 0
    return {"task": f"{arguments['goal']}\n\nUse the tool my_plugin."}


def verify_goal(arguments: Json) -> Json:
    """Looks at the world. The observation is only what the model says it did."""
    context(f"goals/{arguments['ctx']['goal_id']}/blackboard/last_reading", world["dial"])
    if (wanted := target(arguments["goal"])) is None:
        return {"next_action": "fail", "feedback": "The goal has no number in it."}
    return {"next_action": "complete" if world["dial"] == wanted else "retry", "feedback": f"It is at {world['dial']}."}


def fitness(arguments: Json) -> Json:
    return {"closeness": 1 / (1 + abs(world["dial"] - (target(arguments["goal"]) or 0)))}


def target(goal: str) -> int | None:
    return next(map(int, re.findall(r"\d+", goal)), None)


def context(path: str, body: object) -> None:
    """Posts to CAESAR, if it is CAESAR that runs this."""
    if url := os.environ.get("CAESAR_PLUGIN_URL"):
        headers = {"Authorization": f"Bearer {os.environ['CAESAR_PLUGIN_TOKEN']}"}
        urllib.request.urlopen(urllib.request.Request(f"{url}/{path}", json.dumps(body).encode(), headers), timeout=10)


TOOLS: dict[str, tuple[Callable[[Json], Json], Json]] = {
    "my_plugin": (turn, {"properties": {"to": {"type": "integer"}}, "required": ["to"]}),
    "encode_task": (encode_task, {}),
    "verify_goal": (verify_goal, {}),
    "fitness": (fitness, {}),
}


def answer(method: str, params: Json) -> Json:
    if method == "initialize":
        server = {"name": "my_plugin", "version": "0.1.0"}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": server}}
    if method == "tools/list":
        tools = [
            {"name": name, "description": work.__doc__ or "", "inputSchema": {"type": "object", **schema}}
            for name, (work, schema) in TOOLS.items()
        ]
        return {"result": {"tools": tools}}
    if method == "tools/call":
        try:
            text, failed = json.dumps(TOOLS[params["name"]][0](params.get("arguments", {}))), False
        except Exception as error:
            text, failed = repr(error), True
        return {"result": {"content": [{"type": "text", "text": text}], "isError": failed}}
    return {"result": {}} if method == "ping" else {"error": {"code": -32601, "message": "no such method"}}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin.buffer):
        if "id" in request:
            reply = answer(request["method"], request.get("params") or {})
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
