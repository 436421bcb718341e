# How each of Home Assistant's intents is carried out, for a language that has no file of its own.
#
# `slot` holds the value, and `does` is written like an intent of en.yaml. The first entry that fits is taken.
# With no `reply`, the reply is each entity's name and its state in that language.

- intent: HassTurnOn
  does:
    call: {light: turn_on, switch: turn_on, fan: turn_on, input_boolean: turn_on, media_player: turn_on,
           climate: turn_on, humidifier: turn_on, cover: open_cover, valve: open_valve, lock: lock}
- {intent: HassTurnOn, does: {call: {scene: turn_on, script: turn_on}, reply: "{things}."}}
- intent: HassTurnOff
  does:
    call: {light: turn_off, switch: turn_off, fan: turn_off, input_boolean: turn_off, media_player: turn_off,
           climate: turn_off, humidifier: turn_off, cover: close_cover, valve: close_valve, lock: unlock}

- {intent: HassLightSet, slot: brightness, does: {call: {light: turn_on}, field: brightness_pct, implied: one, reply: "{things}: {value}%."}}
- {intent: HassLightSet, slot: color, does: {call: {light: turn_on}, field: color_name, implied: one}}
- intent: HassLightSet
  slot: temperature
  does: {call: {light: turn_on}, field: color_temp_kelvin, range: [1000, 10000], implied: one, reply: "{things}: {value} K."}
- intent: HassSetPosition
  slot: position
  does: {call: {cover: set_cover_position, valve: set_valve_position}, field: position, reply: "{things}: {value}%."}
- {intent: HassFanSetSpeed, slot: percentage, does: {call: {fan: set_percentage}, field: percentage, implied: one, reply: "{things}: {value}%."}}
- intent: HassClimateSetTemperature
  slot: temperature
  does: {call: {climate: set_temperature}, field: temperature, range: [5, 95], limits: [min_temp, max_temp], implied: one,
         reply: "{things}: {value}°."}
- {intent: HassClimateSetFanMode, slot: fan_mode, does: {call: {climate: set_fan_mode}, field: fan_mode, implied: one}}

- {intent: HassMediaPause, does: {call: {media_player: media_pause}, implied: one, prefer: playing}}
- {intent: HassMediaUnpause, does: {call: {media_player: media_play}, implied: one, prefer: paused}}
- {intent: HassMediaNext, does: {call: {media_player: media_next_track}, implied: one, prefer: playing}}
- {intent: HassMediaPrevious, does: {call: {media_player: media_previous_track}, implied: one, prefer: playing}}
- {intent: HassMediaPlayerMute, does: {call: {media_player: volume_mute}, data: {is_volume_muted: true}, implied: one, prefer: playing}}
- {intent: HassMediaPlayerUnmute, does: {call: {media_player: volume_mute}, data: {is_volume_muted: false}, implied: one, prefer: playing}}
- intent: HassSetVolume
  slot: volume_level
  does: {call: {media_player: volume_set}, field: volume_level, divide_by: 100, implied: one, prefer: playing, reply: "{things}: {value}%."}
- {intent: HassSetVolumeRelative, slot: volume_step, equals: up, does: {call: {media_player: volume_up}, implied: one, prefer: playing}}
- {intent: HassSetVolumeRelative, slot: volume_step, equals: down, does: {call: {media_player: volume_down}, implied: one, prefer: playing}}

- {intent: HassVacuumStart, does: {call: {vacuum: start}, implied: one}}
- {intent: HassVacuumReturnToBase, does: {call: {vacuum: return_to_base}, implied: one}}
- {intent: HassLawnMowerStartMowing, does: {call: {lawn_mower: start_mowing}, implied: one}}
- {intent: HassLawnMowerDock, does: {call: {lawn_mower: dock}, implied: one}}

- {intent: HassListAddItem, slot: item, does: {call: {todo: add_item}, field: item, reply: "{things}: {value}."}}
- {intent: HassListRemoveItem, slot: item, does: {call: {todo: remove_item}, field: item, reply: "{things}: {value}."}}
- intent: HassListCompleteItem
  slot: item
  does: {call: {todo: update_item}, field: item, data: {status: completed}, reply: "{things}: {value}."}

- intent: HassGetState
  does:
    read: &states {light: state, switch: state, fan: state, cover: state, valve: state, lock: state, climate: state,
                   media_player: state, vacuum: state, sensor: state, binary_sensor: state, person: state,
                   input_boolean: state, humidifier: state}
- {intent: HassGetState, slot: state, does: {read: *states}}
- {intent: HassClimateGetTemperature, does: {read: {climate: current_temperature, sensor.temperature: state}, implied: one}}
- {intent: HassGetWeather, does: {read: {weather: state}, implied: one}}
