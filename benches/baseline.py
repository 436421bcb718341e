"""The same turn as benches/chat.rs, as a plain FastAPI and LangGraph loop with the same rows in SQLite."""

import json
import os
import sqlite3
from typing import Any

import uvicorn
from fastapi import FastAPI
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from pydantic import SecretStr

database = sqlite3.connect("baseline.sqlite3")
database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE IF NOT EXISTS audit_log (event_type, payload)")


def record(event_type: str, payload: dict[str, Any]) -> None:
    with database:
        database.execute("INSERT INTO audit_log VALUES (?, ?)", (event_type, json.dumps(payload)))


@tool
async def calculator(expression: str) -> int:
    """Multiplies two whole numbers."""
    left, right = map(int, expression.split("*"))
    record("tool.called", {"input": expression, "result": left * right})
    return left * right


client = ChatOpenAI(model="scripted", base_url=os.environ["CAESAR_LLM__OPENAI__BASE_URL"], api_key=SecretStr("none"))
model = client.bind_tools([calculator])


async def think(state: MessagesState) -> dict[str, Any]:
    return {"messages": [await model.ainvoke(state["messages"])]}


graph = StateGraph(MessagesState).add_node("think", think).add_node("tools", ToolNode([calculator]))
loop = (
    graph.add_edge(START, "think").add_conditional_edges("think", tools_condition).add_edge("tools", "think").compile()
)
app = FastAPI()


@app.get("/healthz")
async def healthz() -> dict[str, str]:
    return {"status": "ok"}


@app.post("/v1/chat")
async def chat(body: dict[str, Any]) -> dict[str, Any]:
    reply = (await loop.ainvoke(MessagesState(messages=body["messages"])))["messages"][-1].content
    record("chat.completed", {"messages": body["messages"], "reply": reply})
    return {"message": {"role": "assistant", "content": reply}}


uvicorn.run(app, port=int(os.environ["CAESAR_SERVER__PORT"]), log_level="warning")
