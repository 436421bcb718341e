version: 1
triggers:
  - id: welcome_home
    entity_id: lock.front_door
    to: unlocked
    actions:
      - tool: call_service
        input: {domain: light, service: turn_on, entity_id: light.hall}
  - id: fan_each_minute
    cron: "* * * * *"
    actions:
      - tool: call_service
        input: {domain: fan, service: toggle, entity_id: fan.bedroom}
