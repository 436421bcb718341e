"""Who may reach a protected agent. Anything but True, an exception too, means no.

It is asked only while plugin.toml has `access = true` under [provides].
"""

from shared import Context


def can_access(agent: str, ctx: Context) -> bool:
    # The caller and the role follow from the token. A header is whatever the client chose to send.
    return bool(ctx["role"] == "owner")
