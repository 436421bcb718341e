"""Serves this plugin to CAESAR, over MCP on standard input and output. Your own code goes in the other files."""

import importlib
import inspect
import json
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import access
import hooks
import shared
import tools

Json = dict[str, Any]

SPEAKING = threading.Lock()


def resolvers_of(agent: str) -> shared.Shared:
    """An agent's own class if it has one, and else the shared one."""
    name = agent.lower().replace("-", "_") + "_agent"
    if not (Path(__file__).parent / "agents" / f"{name}.py").exists():
        return shared.Shared()
    module = importlib.import_module(f"agents.{name}")
    classes = (found for found in vars(module).values() if isinstance(found, type) and issubclass(found, shared.Shared))
    return next(found for found in classes if getattr(found, "name", None) == agent)()


def resolve(arguments: Json) -> Json:
    ctx = arguments["ctx"]
    return {"value": getattr(resolvers_of(ctx.get("agent") or ""), "resolve_" + arguments["name"])(ctx)}


TOOLS: dict[str, Callable[[Json], Json]] = {
    "resolve": resolve,
    "can_access": lambda arguments: {"allowed": access.can_access(arguments["node_id"], arguments["ctx"])},
    "mcp_auth": lambda arguments: {"headers": hooks.mcp_auth(arguments["server"], arguments["ctx"])},
    **{tool.tool_name: tool for tool in vars(tools).values() if hasattr(tool, "tool_name")},
}


def describe(name: str, tool: Callable[[Json], Json]) -> Json:
    schema = {"type": "object", "properties": getattr(tool, "properties", {})}
    return {"name": name, "description": inspect.getdoc(tool) or "", "inputSchema": schema}


def answer(method: str, params: Json) -> Json:
    if method == "initialize":
        server = {"name": Path(__file__).parent.name, "version": "0.1.0"}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": server}}
    if method == "tools/list":
        return {"result": {"tools": [describe(name, tool) for name, tool in TOOLS.items()]}}
    if method == "tools/call":
        try:
            text, failed = json.dumps(TOOLS[params["name"]](params.get("arguments", {}))), False
        except Exception as error:
            text, failed = repr(error), True
        return {"result": {"content": [{"type": "text", "text": text}], "isError": failed}}
    return {"result": {}} if method == "ping" else {"error": {"code": -32601, "message": "no such method"}}


def reply_to(request: Json) -> None:
    reply = json.dumps(
        {"jsonrpc": "2.0", "id": request["id"], **answer(request["method"], request.get("params") or {})}
    )
    with SPEAKING:
        print(reply, file=sys.__stdout__, flush=True)


if __name__ == "__main__":
    # What your code prints goes to CAESAR's log, and not into the protocol.
    sys.stdout = sys.stderr
    # A slow tool must not hold up an access check, so your code runs on several threads.
    with ThreadPoolExecutor(8) as threads:
        for request in map(json.loads, sys.stdin.buffer):
            if "id" in request:
                threads.submit(reply_to, request)
