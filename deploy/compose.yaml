services:
  caesar:
    build: {context: .., dockerfile: deploy/Dockerfile}
    restart: unless-stopped
    init: true
    ports: ["8000:8000"]
    volumes: ["data:/data"]
    environment:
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
