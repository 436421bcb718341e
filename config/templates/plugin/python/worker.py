"""A CAESAR plugin: an MCP server on standard input and output. Log to standard error."""

import json
import os
import sys
from typing import Any

Json = dict[str, Any]

SETTINGS: Json = json.loads(os.environ.get("CAESAR_PLUGIN_SETTINGS", "{}"))
TOOL: Json = {
    "name": "my_plugin",
    "description": "Greets someone by name.",
    "inputSchema": {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]},
    "annotations": {"readOnlyHint": True},  # Remove this if the tool changes anything.
}


def work(arguments: Json) -> Json:
    return {"text": f"{SETTINGS.get('greeting', 'Hello')}, {arguments['name']}!"}


def answer(method: str, params: Json) -> Json:
    if method == "initialize":
        server = {"name": "my_plugin", "version": "0.1.0"}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": server}}
    if method == "tools/list":
        return {"result": {"tools": [TOOL]}}
    if method == "tools/call":
        try:
            text, failed = json.dumps(work(params.get("arguments", {}))), False
        except Exception as error:
            text, failed = repr(error), True
        return {"result": {"content": [{"type": "text", "text": text}], "isError": failed}}
    return {"result": {}} if method == "ping" else {"error": {"code": -32601, "message": "no such method"}}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin.buffer):
        if "id" in request:
            reply = answer(request["method"], request.get("params") or {})
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
