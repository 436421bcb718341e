# Branches, loops, waits and variables.
- alias: If and else
  triggers: {trigger: state, entity_id: binary_sensor.window}
  actions:
    - if: "{{ trigger.to_state.state == 'on' }}"
      then: {action: climate.turn_off, target: {entity_id: climate.study}}
      else: {action: climate.turn_on, target: {entity_id: climate.study}}
- alias: Choose with shorthands
  triggers: {trigger: state, entity_id: sensor.remote_action, not_to: ["", unknown]}
  variables: {press: "{{ trigger.to_state.state }}"}
  actions:
    - choose:
        - conditions: "{{ press == 'single' }}"
          sequence: {action: light.toggle, target: {entity_id: light.desk}}
        - alias: Held
          conditions: ["{{ press == 'hold' }}", {not: {condition: state, entity_id: light.desk, state: "off"}}]
          sequence: []
      default: {stop: Not a press that is used}
- alias: An empty choose as a block
  triggers: {trigger: homeassistant, event: start}
  actions: {choose: [], default: [{delay: 1}]}
- alias: Flash three times
  triggers: {trigger: state, entity_id: event.doorbell, not_from: unavailable}
  actions:
    repeat:
      count: "{{ 3 * 2 }}"
      sequence: [{action: light.toggle, target: {entity_id: light.hall}}, {delay: {milliseconds: 400}}]
- alias: Nag while open
  triggers: {trigger: state, entity_id: binary_sensor.fridge, to: "on", for: 120}
  actions:
    - repeat:
        while:
          - {condition: state, entity_id: binary_sensor.fridge, state: "on"}
          - "{{ repeat.index <= 5 }}"
        sequence:
          - {action: notify.notify, data: {message: "The fridge is open ({{ repeat.index }})"}}
          - delay: {minutes: "{{ repeat.index }}"}
- alias: Retry until locked
  triggers: {trigger: time, at: "23:30"}
  actions:
    - repeat:
        sequence:
          - {action: lock.lock, target: {entity_id: lock.back_door}, continue_on_error: true}
          - delay: 2.5
        until: "{{ is_state('lock.back_door', 'locked') or repeat.index == 3 }}"
- alias: Each room in turn
  triggers: {trigger: sun, event: sunset, offset: {minutes: -10}}
  actions:
    - repeat:
        for_each: [{room: study, level: 40}, {room: lounge, level: "{{ 30 + 30 }}"}]
        sequence:
          action: light.turn_on
          target: {area_id: "{{ repeat.item.room }}"}
          data: {brightness_pct: "{{ repeat.item.level }}"}
- alias: Each from a template
  triggers: {trigger: time, at: ["09:00", "18:00"]}
  actions:
    - repeat:
        for_each: "{{ states.update | selectattr('state', 'eq', 'on') | map(attribute='name') | list }}"
        sequence: {action: todo.add_item, target: {entity_id: todo.house}, data: {item: "Update {{ repeat.item }}"}}
- alias: Several things at once
  triggers: {trigger: state, entity_id: binary_sensor.smoke, to: "on"}
  actions:
    - parallel:
        - {action: light.turn_on, target: {entity_id: all}}
        - sequence: [{action: cover.open_cover, target: {floor_id: ground}}, {delay: 30}]
        - {action: notify.notify, data: {message: Smoke, data: {push: {sound: {critical: 1, volume: 1.0}}}}}
- alias: A named group of steps
  triggers: {trigger: event, event_type: [leaving, going_to_bed]}
  actions: [{alias: Shut down, sequence: [{scene: scene.dark}, {action: media_player.turn_off, target: {entity_id: all}}]}]
- alias: Ask on the phone
  triggers: {trigger: state, entity_id: cover.garage, to: open, for: "00:15"}
  actions:
    - variables: {answer: "CLOSE_{{ context.id }}"}
    - {action: notify.mobile_app_phone, data: {message: Close the garage?, data: {actions: [{action: "{{ answer }}", title: Close}]}}}
    - wait_for_trigger: {trigger: event, event_type: mobile_app_notification_action, event_data: {action: "{{ answer }}"}}
      timeout: {minutes: 5}
    - condition: "{{ wait.trigger is not none }}"
    - {action: cover.close_cover, target: {entity_id: cover.garage}}
- alias: Share one timeout
  triggers: {trigger: state, entity_id: person.owner, to: home}
  actions:
    - {wait_template: "{{ is_state('binary_sensor.gate', 'on') }}", timeout: 60}
    - {wait_template: "{{ is_state('binary_sensor.front_door', 'on') }}", timeout: "{{ wait.remaining }}"}
    - {if: "{{ not wait.completed }}", then: {stop: Nobody came in, error: true}}
- alias: Use a response
  triggers: {trigger: time, at: "06:45"}
  actions:
    - {action: weather.get_forecasts, target: {entity_id: weather.home}, data: {type: daily}, response_variable: forecast}
    - {action: notify.notify, data: {message: "High of {{ forecast['weather.home'].forecast[0].temperature | round }}"}}
- alias: Put things back
  triggers: {trigger: state, entity_id: media_player.tv, to: playing, id: play}
  actions:
    - {action: scene.create, data: {scene_id: before_film, snapshot_entities: [light.lounge]}}
    - {action: light.turn_off, target: {entity_id: light.lounge}}
    - wait_for_trigger: [{trigger: state, entity_id: media_player.tv, from: playing, for: 5}]
    - scene: scene.before_film
- alias: All the data from one template
  triggers: {trigger: event, event_type: set_light}
  actions: {action: light.turn_on, target: "{{ {'entity_id': trigger.event.data.light} }}", data: "{{ trigger.event.data.settings }}"}
- alias: Variables for each trigger
  mode: parallel
  max_exceeded: silent
  triggers:
    - {trigger: state, entity_id: binary_sensor.loft, to: "on", variables: {lamp: light.loft}}
    - {trigger: state, entity_id: binary_sensor.cellar, to: "on", variables: {lamp: light.cellar}}
  actions: {action: light.turn_on, target: {entity_id: "{{ lamp }}"}}
- alias: Variables for the triggers
  trigger_variables: {room: study, wanted: true}
  triggers: {trigger: event, event_type: "{{ room }}_pressed", enabled: "{{ wanted }}"}
  actions: {delay: 0, enabled: "{{ not wanted }}"}
- alias: A list of triggers in a list
  triggers: [{triggers: [{trigger: sun, event: sunrise}, {trigger: sun, event: sunset}]}, {trigger: time, at: "12:00"}]
  actions: {action: camera.snapshot, target: {entity_id: camera.garden}, data: {filename: "/media/{{ now().strftime('%Y%m%d-%H%M') }}.jpg"}}
- alias: A list of conditions as a step
  triggers: {trigger: time_pattern, hours: /2}
  actions:
    - condition: [{condition: state, entity_id: person.owner, state: not_home}, "{{ now().hour > 8 }}"]
    - or: [{condition: time, weekday: sat}, {and: ["{{ true }}", "{{ true }}"]}]
    - {action: vacuum.start, target: {entity_id: vacuum.downstairs}}
- alias: Start another
  triggers: {trigger: state, entity_id: input_button.test}
  actions: {action: automation.trigger, target: {entity_id: automation.flash_three_times}, data: {skip_condition: true}}
