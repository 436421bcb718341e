# There is no rule for the garage door, so it is refused.
version: 1
allowed_services:
  - light.*
  - fan.*
  - lock.lock
  - service: lock.unlock
    require_confirm: true
allowed_tools: [get_states, calculator, schedule, remember, forget, recall_memory, gridworld_move]
