- id: welcome_home
  alias: Welcome home
  mode: restart
  triggers:
    - trigger: state
      entity_id: lock.front_door
      to: unlocked
  actions:
    - action: light.turn_on
      target: {entity_id: light.hall}
    - delay: {seconds: 30}
    - action: light.turn_off
      target: {entity_id: light.hall}
    - action: lock.lock
      target: {entity_id: lock.front_door}
