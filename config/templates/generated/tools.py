"""Tools for the model, which reads their docstrings. Each also needs a rule in policy.yaml."""

from collections.abc import Callable
from typing import Any

Json = dict[str, Any]
Tool = Callable[[Json], Json]


def tool(name: str, /, **properties: Json) -> Callable[[Tool], Tool]:
    """Offers a function under a name. Each keyword is the JSON Schema of one argument."""

    def offer(function: Tool) -> Tool:
        vars(function).update(tool_name=name, properties=properties)
        return function

    return offer
