# Templates as they are shared on forums.
- alias: Low batteries
  triggers: &daily {trigger: time, at: "10:00"}
  variables:
    low: >
      {% set found = namespace(names=[]) %}
      {% for sensor in states.sensor if sensor.attributes.device_class | default == 'battery' and sensor.state | int(100) < 15 %}
        {% set found.names = found.names + [sensor.name ~ ' (' ~ sensor.state ~ '%)'] %}
      {% endfor %}
      {{ found.names }}
  conditions: "{{ low | count > 0 }}"
  actions: {action: notify.notify, data: {message: "{{ low | join(', ') }}"}}
- alias: Not more than hourly
  triggers: {trigger: state, entity_id: binary_sensor.letterbox, to: "on"}
  conditions: "{{ now() - (this.attributes.last_triggered or as_datetime(0)) > timedelta(hours=1) }}"
  actions: {action: notify.notify, data: {message: Post}}
- alias: Only by hand
  triggers: {trigger: state, entity_id: light.lounge}
  conditions: "{{ trigger.to_state.context.parent_id is none and trigger.to_state.context.user_id is none }}"
  actions: {action: input_boolean.turn_on, target: {entity_id: input_boolean.manual}}
- alias: Open windows
  triggers: {trigger: state, entity_id: weather.home, to: rainy}
  actions:
    action: notify.notify
    data:
      message: |-
        {%- set open = expand('group.windows') | selectattr('state', 'eq', 'on') | map(attribute='name') | list -%}
        {{ open[:-1] | join(', ') }}{{ ' and ' if open | length > 1 }}{{ open[-1] }} {{ 'is' if open | length == 1 else 'are' }} open.
- alias: A table of levels
  triggers: {trigger: state, entity_id: input_select.mode}
  actions:
    action: light.turn_on
    target: {entity_id: "{{ area_entities('lounge') | select('match', 'light\\\\.') | list }}"}
    data: {brightness_pct: "{{ {'Film': 5, 'Dinner': 40}.get(trigger.to_state.state, 100) }}"}
- alias: A random greeting
  triggers: *daily
  actions: {action: notify.notify, data: {message: "{{ ['Hello', 'Good morning'] | random }}"}}
- alias: A random delay
  triggers: {trigger: sun, event: sunset}
  actions: [{delay: "{{ range(60, 900) | random }}"}, {scene: scene.lived_in}]
- alias: How long ago
  triggers: *daily
  actions: {action: notify.notify, data: {message: "Watered {{ relative_time(states.switch.sprinkler.last_changed) }} ago"}}
- alias: Near home
  triggers: {trigger: template, value_template: "{{ distance('person.owner') | float(99) < 2 }}"}
  actions: {action: climate.set_preset_mode, target: {entity_id: climate.lounge}, data: {preset_mode: comfort}}
- alias: JSON for MQTT
  triggers: {trigger: state, entity_id: sensor.outside}
  actions: {action: mqtt.publish, data: {topic: display/text, payload: "{{ {'text': trigger.to_state.state, 'icon': 21} | to_json }}"}}
- alias: Remember when
  triggers: {trigger: state, entity_id: binary_sensor.cat_flap, to: "on"}
  actions: {action: input_datetime.set_datetime, target: {entity_id: input_datetime.cat}, data: {timestamp: "{{ now().timestamp() }}"}}
- alias: Cheapest hour
  triggers: {trigger: time_pattern, minutes: 0}
  conditions: >
    {% set prices = state_attr('sensor.price', 'today') or [] %}
    {{ prices and prices.index(prices | min) == now().hour }}
  actions: {action: switch.turn_on, target: {entity_id: switch.boiler}}
- alias: A macro from a file
  triggers: *daily
  actions: {action: notify.notify, data: {message: "{% from 'words.jinja' import greeting %}{{ greeting() }}"}}
- alias: The device's name
  triggers: {trigger: state, entity_id: [switch.pump, switch.fan], to: unavailable, for: 300}
  actions: {action: notify.notify, data: {message: "{{ device_attr(trigger.entity_id, 'name') }} in {{ area_name(trigger.entity_id) }} is offline"}}
- alias: Last day of the month
  triggers: *daily
  conditions: {condition: template, value_template: "{{ (now() + timedelta(days=1)).day == 1 }}"}
  actions: {action: utility_meter.reset, target: {entity_id: select.energy}}
- alias: Text that is not a template
  triggers: *daily
  actions: {action: notify.notify, data: {message: "{% raw %}{{ as it is }}{% endraw %} 🌧"}}
