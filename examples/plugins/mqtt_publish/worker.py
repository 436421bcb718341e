# /// script
# requires-python = ">=3.10"
# dependencies = ["mcp>=1.12,<2", "paho-mqtt>=2,<3"]
# ///
"""A plugin on the official MCP library: one tool that publishes to MQTT."""

import json
import os

from mcp.server.fastmcp import FastMCP
from paho.mqtt import publish

SETTINGS = json.loads(os.environ["CAESAR_PLUGIN_SETTINGS"])
PREFIX = SETTINGS["topic_prefix"]

server = FastMCP("mqtt_publish", log_level="WARNING")


@server.tool(description=f"Publishes a message over MQTT. The topic must start with {PREFIX}")
def mqtt_publish(topic: str, payload: str, retain: bool = False) -> dict[str, str]:
    if not topic.startswith(PREFIX):
        raise ValueError(f"the topic must start with {PREFIX}")
    username = SETTINGS.get("username")
    # QoS 1 returns only once the broker has the message.
    publish.single(
        topic,
        payload,
        qos=1,
        retain=retain,
        hostname=SETTINGS["broker_host"],
        port=SETTINGS["broker_port"],
        auth={"username": username, "password": SETTINGS.get("password", "")} if username else None,
    )
    return {"published": topic}


if __name__ == "__main__":
    server.run()
