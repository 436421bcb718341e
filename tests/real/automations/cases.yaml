# Cases that run in both engines, with an empty line between them.
#
# CASE stands for a name of the case's own. It has the entities sensor.CASE_a and sensor.CASE_b, which begin
# at 0. Its description is what happens to it, one thing each second: `a=1` or `a=1 {attributes}` sets a
# state, `fire {data}` fires the event CASE, and `-` does nothing. What is compared is its CASE_said events,
# and its service calls that mention CASE.

- alias: any change
  description: 'a=1; a=1 {"x": 1}; a=2 {"x": 1}; a=0 {"x": 2}; a=unavailable; a=1'
  triggers: {trigger: state, entity_id: sensor.CASE_a}
  actions:
    - {event: CASE_said, event_data: {value: "{{ [trigger.entity_id, trigger.from_state.state, trigger.to_state.state] }}"}}

- alias: to null
  description: 'a=1; a=1 {"x": 1}; a=2 {"x": 1}; a=0 {"x": 2}; a=unavailable; a=1'
  triggers: {trigger: state, entity_id: sensor.CASE_a, to: null}
  actions:
    - {event: CASE_said, event_data: {value: "{{ [trigger.entity_id, trigger.from_state.state, trigger.to_state.state] }}"}}

- alias: from and to
  description: 'a=1; a=1 {"x": 1}; a=2 {"x": 1}; a=0 {"x": 2}; a=unavailable; a=1'
  triggers: {trigger: state, entity_id: sensor.CASE_a, from: ['0', '2'], to: ['1', '0']}
  actions:
    - {event: CASE_said, event_data: {value: "{{ [trigger.entity_id, trigger.from_state.state, trigger.to_state.state] }}"}}

- alias: not_from
  description: 'a=1; a=1 {"x": 1}; a=2 {"x": 1}; a=0 {"x": 2}; a=unavailable; a=1'
  triggers: {trigger: state, entity_id: sensor.CASE_a, not_from: unavailable}
  actions:
    - {event: CASE_said, event_data: {value: "{{ [trigger.entity_id, trigger.from_state.state, trigger.to_state.state] }}"}}

- alias: not_to
  description: 'a=1; a=1 {"x": 1}; a=2 {"x": 1}; a=0 {"x": 2}; a=unavailable; a=1'
  triggers: {trigger: state, entity_id: sensor.CASE_a, not_to: ['0', unavailable]}
  actions:
    - {event: CASE_said, event_data: {value: "{{ [trigger.entity_id, trigger.from_state.state, trigger.to_state.state] }}"}}

- alias: an attribute
  description: 'a=1; a=1 {"x": 1}; a=2 {"x": 1}; a=0 {"x": 2}; a=unavailable; a=1'
  triggers: {trigger: state, entity_id: sensor.CASE_a, attribute: x}
  actions:
    - {event: CASE_said, event_data: {value: "{{ [trigger.entity_id, trigger.from_state.state, trigger.to_state.state] }}"}}

- alias: an attribute's value
  description: 'a=1; a=1 {"x": 1}; a=2 {"x": 1}; a=0 {"x": 2}; a=unavailable; a=1'
  triggers: {trigger: state, entity_id: sensor.CASE_a, attribute: x, from: 1, to: 2}
  actions:
    - {event: CASE_said, event_data: {value: "{{ [trigger.attribute, trigger.description] }}"}}

- alias: the trigger variable
  description: 'a=1'
  triggers: {trigger: state, entity_id: sensor.CASE_a, to: '1', id: mine, alias: Mine}
  actions:
    - {event: CASE_said, event_data: {value: "{{ [trigger.id, trigger.idx, trigger.alias, trigger.platform, trigger.for, trigger.description] }}"}}

- alias: to for
  description: 'a=1; a=0; a=1; a=1 {"x": 1}; a=2'
  triggers: {trigger: state, entity_id: sensor.CASE_a, to: '1', for: 1.5}
  actions:
    - {event: CASE_said, event_data: {value: "{{ [trigger.to_state.attributes.x | default, trigger.for | string] }}"}}

- alias: from for
  description: 'a=1; a=2; -; a=0; a=1; a=0'
  triggers: {trigger: state, entity_id: sensor.CASE_a, from: '0', for: 1.5}
  actions:
    - {event: CASE_said, event_data: {value: "{{ [trigger.entity_id, trigger.from_state.state, trigger.to_state.state] }}"}}

- alias: unchanged for
  description: 'a=1; a=2; -; a=3; a=4'
  triggers: {trigger: state, entity_id: sensor.CASE_a, for: 1.5}
  actions:
    - {event: CASE_said, event_data: {value: "{{ [trigger.entity_id, trigger.from_state.state, trigger.to_state.state] }}"}}

- alias: to a list for
  description: 'a=1; a=2; -; a=0'
  triggers: {trigger: state, entity_id: sensor.CASE_a, to: ['1', '2'], for: 1.5}
  actions:
    - {event: CASE_said, event_data: {value: "{{ [trigger.entity_id, trigger.from_state.state, trigger.to_state.state] }}"}}

- alias: a for from a template
  description: 'a=1; b=1; -'
  triggers: {trigger: state, entity_id: [sensor.CASE_a, sensor.CASE_b], to: '1', for: {seconds: "{{ 2.5 if trigger.entity_id.endswith('a') else 0.5 }}"}}
  actions:
    - {event: CASE_said, event_data: {value: "{{ [trigger.entity_id, trigger.from_state.state, trigger.to_state.state] }}"}}

- alias: above
  description: 'a=5; a=6; a=10; a=7; a=unavailable; a=7; a=x; a=8; a=2'
  triggers: {trigger: numeric_state, entity_id: sensor.CASE_a, above: 5}
  actions:
    - {event: CASE_said, event_data: {value: "{{ [trigger.entity_id, trigger.from_state.state, trigger.to_state.state] }}"}}

- alias: a range
  description: 'a=5; a=6; a=10; a=7; a=unavailable; a=7; a=x; a=8; a=2'
  triggers: {trigger: numeric_state, entity_id: sensor.CASE_a, above: 4, below: 10}
  actions:
    - {event: CASE_said, event_data: {value: "{{ [trigger.to_state.state, trigger.above, trigger.below] }}"}}

- alias: already below
  description: 'a=1; a=9; a=1'
  triggers: {trigger: numeric_state, entity_id: sensor.CASE_a, below: 5}
  actions:
    - {event: CASE_said, event_data: {value: "{{ [trigger.entity_id, trigger.from_state.state, trigger.to_state.state] }}"}}

- alias: a limit from an entity
  description: 'b=5; a=3; b=1; a=4; a=0; a=2'
  triggers: {trigger: numeric_state, entity_id: sensor.CASE_a, above: sensor.CASE_b}
  actions:
    - {event: CASE_said, event_data: {value: "{{ [trigger.entity_id, trigger.from_state.state, trigger.to_state.state] }}"}}

- alias: a number in an attribute
  description: 'a=0 {"x": 1}; a=0 {"x": 9}; a=0; a=0 {"x": 8}'
  triggers: {trigger: numeric_state, entity_id: sensor.CASE_a, attribute: x, above: 5}
  actions:
    - {event: CASE_said, event_data: {value: "{{ trigger.to_state.attributes.x }}"}}

- alias: a number from a template
  description: 'a=5; a=6; a=10; a=7; a=unavailable; a=7; a=x; a=8; a=2'
  triggers: {trigger: numeric_state, entity_id: sensor.CASE_a, value_template: '{{ state.state | float(0) * 2 }}', above: 13}
  actions:
    - {event: CASE_said, event_data: {value: "{{ [trigger.entity_id, trigger.from_state.state, trigger.to_state.state] }}"}}

- alias: above for
  description: 'a=6; a=7; a=1; a=6; a=1'
  triggers: {trigger: numeric_state, entity_id: sensor.CASE_a, above: 5, for: 1.5}
  actions:
    - {event: CASE_said, event_data: {value: "{{ [trigger.entity_id, trigger.from_state.state, trigger.to_state.state] }}"}}

- alias: a template
  description: 'a=1; b=1; a=2; b=0; b=3'
  triggers: {trigger: template, value_template: "{{ states('sensor.CASE_a') | int > 0 and states('sensor.CASE_b') | int > 0 }}"}
  actions:
    - {event: CASE_said, event_data: {value: "{{ [trigger.entity_id, trigger.from_state.state, trigger.to_state.state] }}"}}

- alias: a template that is already true
  description: 'a=1; a=5; a=1'
  triggers: {trigger: template, value_template: "{{ states('sensor.CASE_a') | int < 3 }}"}
  actions:
    - {event: CASE_said, event_data: {value: "{{ [trigger.entity_id, trigger.from_state.state, trigger.to_state.state] }}"}}

- alias: a template that gives text
  description: 'a=yes; a=no; a=enable; a=0; a=7'
  triggers: {trigger: template, value_template: "{{ states('sensor.CASE_a') }}"}
  actions:
    - {event: CASE_said, event_data: {value: "{{ [trigger.entity_id, trigger.from_state.state, trigger.to_state.state] }}"}}

- alias: a template that fails for a while
  description: 'a=1; a=x; a=2; a=0; a=3'
  triggers: {trigger: template, value_template: "{{ states('sensor.CASE_a') | int > 0 }}"}
  actions:
    - {event: CASE_said, event_data: {value: "{{ [trigger.entity_id, trigger.from_state.state, trigger.to_state.state] }}"}}

- alias: a template for
  description: 'a=1; a=0; a=1; a=2; a=0'
  triggers: {trigger: template, value_template: "{{ states('sensor.CASE_a') != '0' }}", for: 1.5}
  actions:
    - {event: CASE_said, event_data: {value: "{{ [trigger.entity_id, trigger.from_state.state, trigger.to_state.state] }}"}}

- alias: a template trigger that Home Assistant renders
  description: 'a=1; a=2; a=1'
  triggers: {trigger: template, value_template: "{{ states('sensor.CASE_a') | md5 == '1' | md5 }}"}
  actions:
    - {event: CASE_said, event_data: {value: "{{ [trigger.entity_id, trigger.from_state.state, trigger.to_state.state] }}"}}

- alias: an event
  description: 'fire {"k": 1}; fire {"k": 2, "in": {"x": 1, "y": 2}}; fire {"k": "2"}; fire {}'
  triggers: {trigger: event, event_type: CASE}
  actions:
    - {event: CASE_said, event_data: {value: "{{ [trigger.event.event_type, trigger.event.data] }}"}}

- alias: an event's data
  description: 'fire {"k": 1}; fire {"k": 2, "in": {"x": 1, "y": 2}}; fire {"k": "2"}; fire {}'
  triggers: {trigger: event, event_type: [CASE, other], event_data: {k: 2}}
  actions:
    - {event: CASE_said, event_data: {value: "{{ trigger.event.data }}"}}

- alias: an event's nested data
  description: 'fire {"k": 1}; fire {"k": 2, "in": {"x": 1, "y": 2}}; fire {"k": "2"}; fire {}'
  triggers: {trigger: event, event_type: CASE, event_data: {in: {x: 1}}}
  actions:
    - {event: CASE_said, event_data: {value: "{{ trigger.event.data }}"}}

- alias: trigger_variables
  description: 'fire {"k": 1}; fire {"k": 2, "in": {"x": 1, "y": 2}}; fire {"k": "2"}; fire {}'
  trigger_variables: {kind: CASE, wanted: 1}
  triggers: {trigger: event, event_type: '{{ kind }}', event_data: {k: '{{ wanted }}'}}
  actions:
    - {event: CASE_said, event_data: {value: "{{ wanted }}"}}

- alias: zones
  description: 'a=1 {"latitude": 52.0, "longitude": 4.89, "gps_accuracy": 5}; a=2 {"latitude": 52.37, "longitude": 4.89, "gps_accuracy": 5}; a=3 {"latitude": 52.37, "longitude": 4.89, "gps_accuracy": 5}; a=4 {"latitude": 52.0, "longitude": 4.89, "gps_accuracy": 5}'
  triggers: [{trigger: zone, entity_id: sensor.CASE_a, zone: zone.home, event: enter}, {trigger: zone, entity_id: sensor.CASE_a, zone: zone.home, event: leave}]
  actions:
    - {event: CASE_said, event_data: {value: "{{ [trigger.event, trigger.zone.entity_id, trigger.to_state.state] }}"}}

- alias: in a zone
  description: 'a=1 {"latitude": 52.0, "longitude": 4.89, "gps_accuracy": 5}; a=2 {"latitude": 52.37, "longitude": 4.89, "gps_accuracy": 5}; a=3 {"latitude": 52.37, "longitude": 4.89, "gps_accuracy": 5}; a=4 {"latitude": 52.0, "longitude": 4.89, "gps_accuracy": 5}'
  triggers: {trigger: state, entity_id: sensor.CASE_a}
  conditions: {condition: zone, entity_id: sensor.CASE_a, zone: zone.home}
  actions:
    - {event: CASE_said, event_data: {value: "{{ trigger.to_state.state }}"}}

- alias: triggers that are off, and their variables
  description: 'a=1; b=1'
  variables: {both: '{{ mine }}!'}
  triggers: [{trigger: state, entity_id: sensor.CASE_a, enabled: false}, {trigger: state, entity_id: sensor.CASE_b, variables: {mine: 'at {{ trigger.idx }}'}}]
  actions:
    - {event: CASE_said, event_data: {value: "{{ [mine, trigger.id, both] }}"}}

- alias: a trigger condition
  description: 'a=1; b=1'
  triggers: [{trigger: state, entity_id: sensor.CASE_a, id: one}, {trigger: state, entity_id: sensor.CASE_b, id: two}]
  conditions: {condition: trigger, id: [two]}
  actions:
    - {event: CASE_said, event_data: {value: "{{ [trigger.entity_id, trigger.from_state.state, trigger.to_state.state] }}"}}

- alias: any of the entities
  description: 'a=1; b=2; a=3; b=3'
  triggers: {trigger: state, entity_id: [sensor.CASE_a, sensor.CASE_b]}
  conditions: {condition: state, entity_id: [sensor.CASE_a, sensor.CASE_b], match: any, state: ['1', '2']}
  actions:
    - {event: CASE_said, event_data: {value: "{{ [trigger.entity_id, trigger.from_state.state, trigger.to_state.state] }}"}}

- alias: a state for
  description: 'b=1; a=1; a=2'
  triggers: {trigger: state, entity_id: sensor.CASE_a}
  conditions: {condition: state, entity_id: sensor.CASE_b, state: '1', for: 1.5}
  actions:
    - {event: CASE_said, event_data: {value: "{{ trigger.to_state.state }}"}}

- alias: an attribute's condition
  description: 'a=1; a=1 {"x": 1}; a=2 {"x": 1}; a=0 {"x": 2}; a=unavailable; a=1'
  triggers: {trigger: state, entity_id: sensor.CASE_a}
  conditions: {condition: state, entity_id: sensor.CASE_a, attribute: x, state: 1}
  actions:
    - {event: CASE_said, event_data: {value: "{{ trigger.to_state.state }}"}}

- alias: a template condition
  description: 'a=true; a=TRUE; a=on; a=1'
  triggers: {trigger: state, entity_id: sensor.CASE_a}
  conditions: '{{ trigger.to_state.state }}'
  actions:
    - {event: CASE_said, event_data: {value: "{{ trigger.to_state.state }}"}}

- alias: a missing entity
  description: 'a=1'
  triggers: {trigger: state, entity_id: sensor.CASE_a}
  actions:
    - {if: {not: {condition: state, entity_id: sensor.missing, state: x}}, then: {event: CASE_said, event_data: {value: "then"}}, else: {event: CASE_said, event_data: {value: "else"}}}

- alias: times and the sun
  description: 'a=1'
  triggers: {trigger: state, entity_id: sensor.CASE_a}
  actions:
    - {if: {condition: time, after: '06:00', before: '18:00'}, then: {event: CASE_said, event_data: {value: "holds"}}, else: {event: CASE_said, event_data: {value: "does not"}}}
    - {if: {condition: time, after: '18:00', before: '06:00'}, then: {event: CASE_said, event_data: {value: "holds"}}, else: {event: CASE_said, event_data: {value: "does not"}}}
    - {if: {condition: time, weekday: [mon, wed, fri]}, then: {event: CASE_said, event_data: {value: "holds"}}, else: {event: CASE_said, event_data: {value: "does not"}}}
    - {if: {condition: sun, after: sunrise, before: sunset}, then: {event: CASE_said, event_data: {value: "holds"}}, else: {event: CASE_said, event_data: {value: "does not"}}}
    - {if: {condition: sun, after: sunset, before: sunrise}, then: {event: CASE_said, event_data: {value: "holds"}}, else: {event: CASE_said, event_data: {value: "does not"}}}

- alias: mode single
  description: 'a=1; a=2; a=3; -; -'
  mode: single
  triggers: {trigger: state, entity_id: sensor.CASE_a}
  actions:
    - {event: CASE_said, event_data: {value: "begin {{ trigger.to_state.state }}"}}
    - delay: 2.4
    - {event: CASE_said, event_data: {value: "end {{ trigger.to_state.state }}"}}

- alias: mode restart
  description: 'a=1; a=2; a=3; -; -'
  mode: restart
  triggers: {trigger: state, entity_id: sensor.CASE_a}
  actions:
    - {event: CASE_said, event_data: {value: "begin {{ trigger.to_state.state }}"}}
    - delay: 2.4
    - {event: CASE_said, event_data: {value: "end {{ trigger.to_state.state }}"}}

- alias: mode queued
  description: 'a=1; a=2; a=3; -; -; -'
  mode: queued
  max: 2
  triggers: {trigger: state, entity_id: sensor.CASE_a}
  actions:
    - {event: CASE_said, event_data: {value: "begin {{ trigger.to_state.state }}"}}
    - delay: 2.4
    - {event: CASE_said, event_data: {value: "end {{ trigger.to_state.state }}"}}

- alias: mode parallel
  description: 'a=1; a=2; a=3; -; -'
  mode: parallel
  max: 2
  triggers: {trigger: state, entity_id: sensor.CASE_a}
  actions:
    - {event: CASE_said, event_data: {value: "begin {{ trigger.to_state.state }}"}}
    - delay: 2.4
    - {event: CASE_said, event_data: {value: "end {{ trigger.to_state.state }}"}}

- alias: this
  description: 'a=1; a=2'
  triggers: {trigger: state, entity_id: sensor.CASE_a}
  actions:
    - {event: CASE_said, event_data: {value: "{{ [this.entity_id, this.state, this.attributes.mode, trigger.to_state.state == '2' and this.attributes.last_triggered < now()] }}"}}

- alias: wait_template
  description: 'a=1; b=1; a=2'
  triggers: {trigger: state, entity_id: sensor.CASE_a}
  actions:
    - wait_template: "{{ is_state('sensor.CASE_b', '1') }}"
    - {event: CASE_said, event_data: {value: "{{ [trigger.to_state.state, wait.completed, wait.remaining] }}"}}

- alias: a wait that times out
  description: 'a=1; -'
  triggers: {trigger: state, entity_id: sensor.CASE_a}
  actions:
    - {wait_template: "{{ is_state('sensor.CASE_b', '1') }}", timeout: 0.5}
    - {event: CASE_said, event_data: {value: "{{ [wait.completed, wait.remaining] }}"}}
    - {wait_template: "{{ is_state('sensor.CASE_b', '1') }}", timeout: 0, continue_on_timeout: false}
    - {event: CASE_said, event_data: {value: "never"}}

- alias: wait_for_trigger
  description: 'b=1; a=1; b=2; b=1'
  triggers: {trigger: state, entity_id: sensor.CASE_a}
  actions:
    - {wait_for_trigger: [{trigger: state, entity_id: sensor.CASE_b, to: '1', id: back}], timeout: 9}
    - {event: CASE_said, event_data: {value: "{{ [wait.trigger.id, wait.trigger.from_state.state, wait.completed, wait.remaining | round] }}"}}

- alias: a wait for an event
  description: 'a=7; fire {"k": 1}; fire {"k": 7}'
  triggers: {trigger: state, entity_id: sensor.CASE_a}
  actions:
    - {wait_for_trigger: {trigger: event, event_type: CASE, event_data: {k: '{{ trigger.to_state.state }}'}}}
    - {event: CASE_said, event_data: {value: "{{ wait.trigger.event.data }}"}}
    - {wait_for_trigger: {trigger: event, event_type: CASE}, timeout: 0.2}
    - {event: CASE_said, event_data: {value: "{{ wait }}"}}

- alias: the repeat variable
  description: 'a=1'
  triggers: {trigger: state, entity_id: sensor.CASE_a}
  actions:
    - repeat: {count: 2, sequence: [{repeat: {for_each: [x, {k: 1}], sequence: {event: CASE_said, event_data: {value: "{{ repeat }}"}}}}, {event: CASE_said, event_data: {value: "{{ repeat }}"}}]}
    - repeat: {until: '{{ repeat.index == 2 }}', sequence: {event: CASE_said, event_data: {value: "{{ repeat }}"}}}
    - {event: CASE_said, event_data: {value: "{{ repeat is defined }}"}}

- alias: a condition in a repeat
  description: 'a=1'
  triggers: {trigger: state, entity_id: sensor.CASE_a}
  actions:
    - repeat: {count: 3, sequence: [{condition: '{{ repeat.index != 2 }}'}, {event: CASE_said, event_data: {value: "{{ repeat.index }}"}}]}
    - {event: CASE_said, event_data: {value: "after"}}

- alias: parallel
  description: 'a=1'
  triggers: {trigger: state, entity_id: sensor.CASE_a}
  actions:
    - parallel: [[{delay: 0.9}, {event: CASE_said, event_data: {value: "{{ x | default }}"}}], [{delay: 0.4}, {variables: {x: 1}}, {event: CASE_said, event_data: {value: "quick"}}], {condition: '{{ false }}'}]
    - {event: CASE_said, event_data: {value: "{{ x | default }}"}}

- alias: an error in one branch
  description: 'a=1'
  triggers: {trigger: state, entity_id: sensor.CASE_a}
  actions:
    - parallel: [[{delay: 0.5}, {event: CASE_said, event_data: {value: "other"}}], {stop: broken, error: true}]
    - {event: CASE_said, event_data: {value: "never"}}

- alias: stop in a block
  description: 'a=1'
  triggers: {trigger: state, entity_id: sensor.CASE_a}
  actions:
    - {event: CASE_said, event_data: {value: "before"}}
    - {if: '{{ true }}', then: {stop: enough}}
    - {event: CASE_said, event_data: {value: "never"}}

- alias: a failing template
  description: 'a=1'
  triggers: {trigger: state, entity_id: sensor.CASE_a}
  actions:
    - {event: CASE_said, event_data: {value: "before"}}
    - {event: CASE_said, event_data: {value: '{{ 1 / 0 }}'}, continue_on_error: true}
    - {event: CASE_said, event_data: {value: "after"}}

- alias: a missing service
  description: 'a=1'
  triggers: {trigger: state, entity_id: sensor.CASE_a}
  actions:
    - {event: CASE_said, event_data: {value: "before"}}
    - {action: nowhere.nothing, continue_on_error: true}
    - {event: CASE_said, event_data: {value: "after"}}

- alias: a missing target
  description: 'a=1'
  triggers: {trigger: state, entity_id: sensor.CASE_a}
  actions:
    - {action: light.turn_on, target: {entity_id: light.nowhere}}
    - {event: CASE_said, event_data: {value: "after"}}

- alias: a call's data
  description: 'a=12'
  triggers: {trigger: state, entity_id: sensor.CASE_a}
  actions:
    - {action: "logbook.{{ 'log' }}", data: {name: CASE, message: '{{ trigger.to_state.state }} degrees'}}
    - {service: logbook.log, data_template: "{{ {'name': 'CASE', 'message': 'whole'} }}"}

- alias: a response
  description: 'a=1'
  triggers: {trigger: state, entity_id: sensor.CASE_a}
  actions:
    - {action: weather.get_forecasts, target: {entity_id: weather.demo_weather_south}, data: {type: daily}, response_variable: got}
    - {event: CASE_said, event_data: {value: "{{ got['weather.demo_weather_south'].forecast | map(attribute='condition') | list }}"}}

- alias: registries
  description: 'a=1'
  triggers: {trigger: state, entity_id: sensor.CASE_a}
  actions:
    - {event: CASE_said, event_data: {value: "{{ [area_id('light.bed_light'), area_name('light.bed_light'), area_entities('kitchen') | sort, area_id('nowhere')] }}"}}
    - {event: CASE_said, event_data: {value: "{{ [device_id('light.bed_light'), device_entities(device_id('light.bed_light')), label_entities('none')] }}"}}

- alias: templates that Home Assistant renders
  description: 'a=5'
  variables: {own: mine}
  triggers: {trigger: state, entity_id: sensor.CASE_a, for: 1}
  conditions: "{{ 'a' | ord == 97 }}"
  actions:
    - {event: CASE_said, event_data: {value: "{{ [trigger.to_state.state | md5, own | base64_encode, trigger.to_state.last_changed.year, trigger.for.seconds] }}"}}
    - {event: CASE_said, event_data: {value: "{{ [1, [2]] | flatten }}"}}

- alias: a failing template in a call
  description: 'a=1'
  triggers: {trigger: state, entity_id: sensor.CASE_a}
  actions:
    - {event: CASE_said, event_data: {value: "before"}}
    - {action: logbook.log, data: {name: CASE, message: '{{ 1 / 0 }}'}, continue_on_error: true}
    - {event: CASE_said, event_data: {value: "after"}}

- alias: JSON stays JSON
  description: 'a=1'
  triggers: {trigger: state, entity_id: sensor.CASE_a}
  actions:
    - variables: {own: '{"k": {{ 1 }} }', far: "{{ {'k': 'ON'} | to_json }}"}
    - {event: CASE_said, event_data: {value: "as text: {{ own }} {{ far }}"}}
    - {event: CASE_said, event_data: {value: "{{ [own.k, far['k'], own, far.keys() | list] }}"}}

- alias: a trigger's template that turns out to need Home Assistant
  description: 'a=1; a=2; a=3; a=2'
  triggers: {trigger: template, value_template: "{{ as_timedelta('PT' ~ states('sensor.CASE_a') ~ 'S').seconds == 2 }}"}
  actions:
    - {event: CASE_said, event_data: {value: "{{ [trigger.entity_id, trigger.from_state.state, trigger.to_state.state] }}"}}

- alias: a wait with no trigger that is on
  description: 'a=1'
  triggers: {trigger: state, entity_id: sensor.CASE_a}
  actions:
    - wait_for_trigger: [{trigger: state, entity_id: sensor.CASE_b, enabled: false}]
    - {event: CASE_said, event_data: {value: "{{ wait }}"}}

- alias: syntax that only Jinja has
  description: 'a=1'
  triggers: {trigger: state, entity_id: sensor.CASE_a}
  actions:
    - {event: CASE_said, event_data: {value: "{{ 255, 0, +1 }}"}}
