version: 1
triggers:
  - id: fan_each_minute
    cron: "* * * * *"
    actions:
      - tool: call_service
        input: {domain: fan, service: toggle, entity_id: fan.bedroom}
