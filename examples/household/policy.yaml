# The most that any agent may do. Each narrows it further.
version: 1
allowed_services:
  - light.turn_on
  - light.turn_off
  - cover.close_cover
  - service: climate.set_temperature
    data: {temperature: {min: 15, max: 24}}
allowed_tools: [get_states, calculator, timetable]
