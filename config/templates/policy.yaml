# Everything that CAESAR may do. What is not listed here is refused.
version: 1

allowed_services:
  - light.turn_on
  - light.turn_off
  - light.toggle
  - assist_satellite.announce # A timer rings this way on the satellite that set it.
  # - service: switch.turn_off
  #   target: {entity_id: [switch.coffee_maker], area_id: [garage]}
  # - service: climate.set_temperature
  #   data: {temperature: {min: 15, max: 24}}
  # - service: lock.unlock
  #   require_confirm: true

# What the model sees besides the entities that are exposed to Assist. It allows no action.
readable:
  - sensor.*battery*
  - sensor.*energy*
  - sensor.*power*
  - weather.*
  - calendar.*
  - lock.*
  - person.* # "Who is home?" A model that asks is told where each person is.
  - camera.* # When the model looks at a camera, the picture goes to the model's provider.

allowed_tools:
  - get_states
  - get_history
  - get_services
  - get_statistics
  - get_forecast
  - get_events
  - get_image
  - get_activity
  - undo
  - calculator
  - notify
  - schedule
  - automation # Each change that it asks for waits for your approval.
  - remember
  - forget
  - recall_memory
  - semantic_recall
  - gridworld_move
