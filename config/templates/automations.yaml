# Automations, in Home Assistant's own syntax: paste them from its editor. Each step must be allowed by
# policy.yaml. A saved change is in force a second later, and `caesar automations check` validates it.

# Put in your own entities, and remove the line with initial_state.
- id: hall_light
  alias: Hall light on motion, after dark
  initial_state: false
  mode: restart
  triggers:
    - trigger: state
      entity_id: binary_sensor.hall_motion
      to: "on"
  conditions:
    - condition: sun
      after: sunset
      before: sunrise
  actions:
    - action: light.turn_on
      target: {entity_id: light.hall}
    # It goes off on time even if CAESAR or Home Assistant restarts meanwhile.
    - delay: {minutes: 5}
    - action: light.turn_off
      target: {entity_id: light.hall}
