"""The resolvers that every agent has. `ctx` holds caller, role, agent, source and headers."""

from typing import Any

Context = dict[str, Any]


class Shared:
    """Each resolve_NAME fills {{NAME}}. An agent's class may override any of them."""
