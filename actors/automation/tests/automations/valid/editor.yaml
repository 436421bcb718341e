# As Home Assistant's editor saves them.
- id: '1700000000001'
  alias: Hall light on motion
  description: ''
  triggers:
  - trigger: state
    entity_id:
    - binary_sensor.hall_motion
    from: 'off'
    to: 'on'
  conditions: []
  actions:
  - action: light.turn_on
    metadata: {}
    data: {}
    target:
      area_id: hall
  - delay: {hours: 0, minutes: 2, seconds: 0, milliseconds: 0}
  - action: light.turn_off
    metadata: {}
    data: {transition: 5}
    target:
      area_id: hall
  mode: restart
- id: '1700000000002'
  alias: Porch by device
  triggers:
  - type: opened
    device_id: 0a1b2c3d4e5f60718293a4b5c6d7e8f9
    entity_id: 9f8e7d6c5b4a39281706f5e4d3c2b1a0
    domain: binary_sensor
    trigger: device
    for: {hours: 0, minutes: 0, seconds: 5}
  conditions:
  - condition: device
    type: is_off
    device_id: 1a1b2c3d4e5f60718293a4b5c6d7e8f9
    entity_id: 8f8e7d6c5b4a39281706f5e4d3c2b1a0
    domain: light
  actions:
  - type: turn_on
    device_id: 1a1b2c3d4e5f60718293a4b5c6d7e8f9
    entity_id: 8f8e7d6c5b4a39281706f5e4d3c2b1a0
    domain: light
    brightness_pct: 60
  mode: single
- id: '1700000000003'
  alias: Remote by device
  triggers:
  - {device_id: 2a1b2c3d4e5f60718293a4b5c6d7e8f9, domain: zha, type: remote_button_short_press, subtype: turn_on, trigger: device, id: up}
  - {device_id: 2a1b2c3d4e5f60718293a4b5c6d7e8f9, domain: zha, type: remote_button_short_press, subtype: turn_off, trigger: device, id: down}
  actions:
  - choose:
    - conditions:
      - condition: trigger
        id: [up]
      sequence:
      - {device_id: 3a1b2c3d4e5f60718293a4b5c6d7e8f9, domain: light, entity_id: light.desk, type: brightness_increase}
    - conditions:
      - condition: trigger
        id: [down]
      sequence:
      - {device_id: 3a1b2c3d4e5f60718293a4b5c6d7e8f9, domain: light, entity_id: light.desk, type: brightness_decrease}
- alias: Blind by device
  triggers: [{trigger: sun, event: sunrise, offset: 0}]
  actions: [{device_id: 4a1b2c3d4e5f60718293a4b5c6d7e8f9, domain: cover, entity_id: cover.bedroom, type: set_position, position: 40}]
- alias: Lock by device
  triggers: [{trigger: time, at: '23:00:00'}]
  actions: [{device_id: 5a1b2c3d4e5f60718293a4b5c6d7e8f9, domain: lock, entity_id: lock.front_door, type: lock}]
- alias: Heating by device
  triggers: [{trigger: time, at: input_datetime.heating_on}]
  actions: [{device_id: 6a1b2c3d4e5f60718293a4b5c6d7e8f9, domain: climate, entity_id: climate.lounge, type: set_hvac_mode, hvac_mode: heat}]
- alias: Phone by device
  triggers: [{trigger: state, entity_id: [sensor.washer], to: finished}]
  actions: [{device_id: 7a1b2c3d4e5f60718293a4b5c6d7e8f9, domain: mobile_app, type: notify, title: Laundry, message: The washer has finished.}]
- alias: Button by device
  triggers: [{trigger: state, entity_id: [input_button.feed]}]
  actions: [{device_id: 8a1b2c3d4e5f60718293a4b5c6d7e8f9, domain: button, entity_id: button.feeder, type: press}]
- alias: Alarm by device
  triggers: [{trigger: numeric_state, entity_id: [zone.home], below: 1}]
  actions: [{device_id: 9a1b2c3d4e5f60718293a4b5c6d7e8f9, domain: alarm_control_panel, entity_id: alarm_control_panel.house, type: arm_away}]
- alias: Any change of state but not of attributes
  triggers: [{trigger: state, entity_id: [input_select.mode], to: null}]
  actions: [{action: scene.turn_on, metadata: {}, target: {entity_id: 'scene.{{ trigger.to_state.state | slugify }}'}}]
- alias: Parts switched off in the editor
  triggers:
  - {trigger: time, at: '06:00:00', enabled: false}
  - {trigger: time, at: '06:30:00', alias: Half past six}
  conditions: [{condition: state, entity_id: binary_sensor.workday, state: 'on', enabled: false}]
  actions:
  - {action: switch.turn_on, target: {entity_id: switch.kettle}, data: {}, enabled: false}
  - {action: switch.turn_on, target: {label_id: morning, floor_id: ground}, data: {}, alias: Wake the ground floor}
- alias: A light turns on in an area
  triggers: [{trigger: light.turned_on, target: {area_id: kitchen}, options: {behavior: first}}]
  conditions: [{condition: light.is_off, target: {entity_id: light.bed_light}, options: {behavior: any}}]
  actions: [{action: fan.turn_on, target: {area_id: kitchen}}]
- alias: Bin day
  triggers: [{trigger: calendar, entity_id: calendar.bins, event: start, offset: '-12:0:0'}]
  actions: [{action: notify.notify, data: {message: 'Put out the {{ trigger.calendar_event.summary }} bin.'}}]
- alias: Tag by the bed
  triggers: [{trigger: tag, tag_id: 5f0c1d2e-aaaa-bbbb-cccc-0123456789ab}]
  actions: [{action: light.turn_off, target: {entity_id: all}}]
- alias: Good night by voice
  triggers: [{trigger: conversation, command: [good night, 'time for bed']}]
  actions: [{action: script.good_night, data: {}}]
- alias: Radio in the morning
  triggers: [{trigger: time, at: '07:15:00', weekday: [mon, tue, wed, thu, fri]}]
  actions:
  - action: media_player.play_media
    target: {entity_id: media_player.kitchen}
    data: {media_content_id: 'media-source://radio_browser/example', media_content_type: audio/mpeg}
    metadata: {title: News, thumbnail: null, media_class: music, navigateIds: [{}, {media_content_type: app}]}
- alias: Wait for the door
  triggers: [{trigger: state, entity_id: [lock.front_door], to: unlocked}]
  actions:
  - wait_for_trigger: [{trigger: state, entity_id: [binary_sensor.front_door], to: 'off', for: {hours: 0, minutes: 0, seconds: 30}}]
    timeout: {hours: 0, minutes: 10, seconds: 0, milliseconds: 0}
    continue_on_timeout: false
  - {action: lock.lock, target: {device_id: 5a1b2c3d4e5f60718293a4b5c6d7e8f9}, data: {}}
- alias: Queue of announcements
  triggers: [{trigger: event, event_type: announce, event_data: {}, context: {user_id: [0123456789abcdef0123456789abcdef]}}]
  actions: [{action: tts.speak, target: {entity_id: tts.piper}, data: {cache: true, media_player_entity_id: media_player.hall, message: '{{ trigger.event.data.text }}'}}]
  mode: queued
  max: 25
- alias: Doorbell by webhook
  triggers: [{trigger: webhook, allowed_methods: [POST, PUT], local_only: true, webhook_id: -doorbell-Qx7}]
  actions: [{action: siren.turn_on, target: {entity_id: siren.chime}}]
- alias: Keep more traces
  trace: {stored_traces: 30}
  triggers: [{trigger: persistent_notification, update_type: [added]}]
  actions: [{action: counter.increment, target: {entity_id: counter.notices}}]
- alias: From MQTT
  trigger: {platform: mqtt, topic: garden/+/soil, value_template: '{{ value_json.state }}', payload: dry}
  action: {service: switch.turn_on, entity_id: switch.sprinkler}
