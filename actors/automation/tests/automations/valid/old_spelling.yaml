# As people wrote them before `triggers`, `conditions` and `actions`.
- alias: 'Lights: on at dusk'
  initial_state: 'on'
  trigger:
    platform: sun
    event: sunset
    offset: '-00:45:00'
  condition:
    condition: state
    entity_id: group.family
    state: home
  action:
    service: homeassistant.turn_on
    entity_id: group.evening_lights
- alias: Entities with commas
  trigger: {platform: state, entity_id: 'binary_sensor.back_door, binary_sensor.side_door', to: 'on'}
  action: {service: light.turn_on, entity_id: 'light.yard, light.side'}
- alias: Service by template
  trigger: {platform: state, entity_id: input_boolean.guest}
  action:
    service_template: "switch.turn_{{ trigger.to_state.state }}"
    entity_id: switch.guest_wifi
- alias: Data by template
  trigger: {platform: state, entity_id: input_number.volume}
  action:
    service: media_player.volume_set
    data: {entity_id: media_player.lounge}
    data_template: {volume_level: '{{ trigger.to_state.state | float / 100 }}'}
- alias: Event by template
  trigger: {platform: event, event_type: deconz_event, event_data: {id: bedside, event: 1002}}
  action: {event: bedside_pressed, event_data_template: {at: '{{ now().hour }}'}}
- alias: On start
  hide_entity: true
  trigger: {platform: homeassistant, event: start}
  action: [{delay: '00:01'}, {service: frontend.set_theme, data: {name: night}}]
- alias: On shutdown
  trigger: {platform: homeassistant, event: shutdown}
  action: {service: mqtt.publish, data: {topic: house/status, payload: stopping, retain: yes}}
- alias: Every five minutes
  trigger: {platform: time_pattern, minutes: '/5', seconds: 00}
  action: {service: homeassistant.update_entity, entity_id: sensor.commute}
- alias: Any second of a minute
  trigger: {platform: time_pattern, hours: 3, minutes: '*'}
  action: {service: script.poll}
- alias: Arrives
  trigger: {platform: zone, entity_id: [device_tracker.phone, device_tracker.tablet], zone: zone.home, event: enter}
  action: {scene: scene.welcome}
- alias: Is at work
  trigger: {platform: time, at: '17:00:00'}
  condition: {condition: zone, entity_id: device_tracker.phone, zone: zone.work}
  action: {service: notify.notify, data: {message: Time to go home}}
- alias: Low sun
  trigger: {platform: numeric_state, entity_id: sun.sun, value_template: '{{ state.attributes.elevation }}', below: -4.0}
  action: {service: cover.close_cover, entity_id: all}
- alias: Nested conditions
  trigger: {platform: state, entity_id: binary_sensor.stairs, to: 'on'}
  condition:
    condition: and
    conditions:
      - {condition: time, after: '22:00', before: '06:00', weekday: [fri, sat]}
      - condition: or
        conditions:
          - {condition: numeric_state, entity_id: sensor.lux, below: 20}
          - {condition: sun, after: sunset, after_offset: '-1:00:00'}
  action: {service: light.turn_on, data: {entity_id: light.stairs, rgb_color: [255, 80, 0], brightness: 30}}
- alias: Condition among the steps
  trigger: {platform: state, entity_id: cover.garage, to: open, for: {minutes: 10}}
  action:
    - {service: notify.notify, data: {message: The garage is open}}
    - delay: 0:05
    - {condition: state, entity_id: cover.garage, state: open}
    - {service: cover.close_cover, entity_id: cover.garage}
- alias: Wait with a timeout as text
  trigger: {platform: state, entity_id: switch.amplifier, to: 'on'}
  action:
    - {wait_template: "{{ is_state('media_player.amplifier', 'idle') }}", timeout: '00:00:30', continue_on_timeout: 'true'}
    - {service: media_player.select_source, entity_id: media_player.amplifier, data: {source: TV}}
- alias: Delay by template
  trigger: {platform: state, entity_id: switch.towel_rail, to: 'on'}
  action:
    - delay: "00:{{ '%02d' | format(states('input_number.towel_minutes') | int) }}:00"
    - {service: switch.turn_off, entity_id: switch.towel_rail}
- alias: Timer finished
  trigger: {platform: event, event_type: timer.finished, event_data: {entity_id: timer.pantry}}
  action: {service: light.turn_off, entity_id: light.pantry}
- alias: Capitals in an entity
  trigger: {platform: state, entity_id: Switch.TV_Power, from: 'on', to: 'off'}
  action: {service: Light.Turn_Off, entity_id: light.TV_Back}
- alias: Fire nearby
  trigger: {platform: geo_location, source: example_feed, zone: zone.home, event: enter}
  action: {service: persistent_notification.create, data_template: {message: '{{ trigger.to_state.name }}'}}
- alias: Numbers as text
  trigger: {platform: numeric_state, entity_id: sensor.freezer, above: '-12', for: '00:20:00'}
  action: {service: notify.notify, data: {message: The freezer is warm}}
- alias: No condition after all
  trigger: {platform: time, at: '03:00'}
  condition:
  action: {service: recorder.purge, data: {keep_days: 7}}
- trigger: {platform: state, entity_id: binary_sensor.leak, to: 'on'}
  action: {service: valve.close_valve, entity_id: valve.main}
- alias: Switch another off
  trigger: {platform: state, entity_id: input_boolean.holiday, to: 'on'}
  action: {service: automation.turn_off, data: {entity_id: automation.radio_in_the_morning, stop_actions: false}}
