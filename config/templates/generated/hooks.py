"""Headers for the plugins that are reached by URL."""

from shared import Context


def mcp_auth(server: str, ctx: Context) -> dict[str, str]:
    """For example, {"Authorization": "Bearer " + TOKENS[ctx["caller"]]}."""
    return {}
