name: CAESAR
version: 2.0.0
slug: caesar
description: Talks with your household, runs your automations, and acts only as your policy allows.
arch: [aarch64, amd64]
homeassistant_api: true
ingress: true
ingress_port: 8000
ingress_entry: /dashboard/
panel_icon: mdi:crown-outline
watchdog: tcp://[HOST]:[PORT:8000]
timeout: 15
# A stopped CAESAR leaves its database in one file.
backup: cold
ports:
  8000/tcp: null
ports_description:
  8000/tcp: The API and webhooks, for other machines. Home Assistant itself does not need it.
map:
  - {type: addon_config, read_only: false, path: /config}
environment:
  CAESAR_HA__URL: http://supervisor/core
  CAESAR_SERVER__HOST: 0.0.0.0
  CAESAR_DASHBOARD__INGRESS_ADDRESS: 172.30.32.2
  CAESAR_LOG__FORMAT: console
options:
  import_automations: false
schema:
  anthropic_api_key: password?
  openai_api_key: password?
  ollama_url: url?
  model: str?
  phone_action: str?
  api_token: password?
  import_automations: bool
