"""Turns the add-on's options into settings, and becomes CAESAR: start.py OPTIONS_FILE"""

import json
import os
import secrets
import subprocess
import sys
from pathlib import Path

SETTINGS = {
    "anthropic_api_key": "CAESAR_LLM__ANTHROPIC__API_KEY",
    "openai_api_key": "CAESAR_LLM__OPENAI__API_KEY",
    "ollama_url": "CAESAR_LLM__OLLAMA__BASE_URL",
    "model": "CAESAR_LLM__MODEL",
    "phone_action": "CAESAR_CHANNELS__APP__SERVICES__OWNER",
    "api_token": "CAESAR_SERVER__TOKEN",
}
TOKEN_FILE = Path("api-token")


def main() -> None:
    os.umask(0o077)
    options = json.loads(Path(sys.argv[1]).read_text())
    os.environ.update({setting: options[option] for option, setting in SETTINGS.items() if options.get(option)})
    os.environ["CAESAR_HA__TOKEN"] = os.environ.pop("SUPERVISOR_TOKEN")
    # Other add-ons can reach the port, so it is never without a token.
    if not options.get("api_token"):
        if not TOKEN_FILE.exists():
            TOKEN_FILE.write_text(secrets.token_hex(32))
        os.environ["CAESAR_SERVER__TOKEN_FILE"] = str(TOKEN_FILE)
    if not Path(".env").exists():
        subprocess.run(["caesar", "init"], check=True, stdout=subprocess.DEVNULL)
    if options.get("import_automations"):
        # What it cannot import, it reports. That is no reason not to start.
        subprocess.run(["caesar", "automations", "import", "--all"], check=False)
    os.execvp("caesar", ["caesar", "up"])


if __name__ == "__main__":
    main()
