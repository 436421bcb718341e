services:
  caesar:
    build: {context: .., dockerfile: deploy/Dockerfile}
    restart: unless-stopped
    init: true
    ports: ["8000:8000"]
    volumes: ["data:/data"]
    # Any setting can go in deploy/.env. The values below are read from there too.
    env_file: [{path: .env, required: false}]
    # Ollama on the host must listen beyond loopback: OLLAMA_HOST=0.0.0.0.
    extra_hosts: ["host.docker.internal:host-gateway"]
    environment:
      TZ: ${TZ:-UTC}
      CAESAR_LLM__ANTHROPIC__API_KEY: ${CAESAR_LLM__ANTHROPIC__API_KEY:-${ANTHROPIC_API_KEY:-}}
      CAESAR_LLM__OPENAI__API_KEY: ${CAESAR_LLM__OPENAI__API_KEY:-${OPENAI_API_KEY:-}}
      CAESAR_LLM__OLLAMA__BASE_URL: ${CAESAR_LLM__OLLAMA__BASE_URL:-http://host.docker.internal:11434}
      CAESAR_SERVER__TOKEN: ${CAESAR_SERVER__TOKEN:?set it to a long random token}
      CAESAR_DASHBOARD__TOKEN: ${CAESAR_DASHBOARD__TOKEN:-}
      CAESAR_HA__URL: ${CAESAR_HA__URL:-}
      CAESAR_HA__TOKEN: ${CAESAR_HA__TOKEN:-}
    stop_grace_period: 15s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  data:
