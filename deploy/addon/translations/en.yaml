configuration:
  anthropic_api_key:
    name: Anthropic API key
    description: Give this, an OpenAI key, or the address of an Ollama. Plain commands and automations need none.
  openai_api_key:
    name: OpenAI API key
  ollama_url:
    name: Ollama's address
    description: Such as http://192.168.1.20:11434
  model:
    name: Model
    description: Leave it empty for the provider's default.
  phone_action:
    name: Your phone
    description: The companion app's action, such as notify.mobile_app_pixel. Messages and approvals go there.
  api_token:
    name: API token
    description: A long random text, which Assist and other clients must send. With none, one is made in the file api-token.
  import_automations:
    name: Import automations at each start
    description: Copies Home Assistant's automations. The copies do nothing until you adopt them on the dashboard.
