# English, for the reflex. To add a language, translate this file and name it in CAESAR_REFLEX__LANGUAGE_PATH.
#
# A pattern holds words, (one|other), [optional], <rule> and {slot}. Case and punctuation do not count.
#   {name} {place} {kind}   an entity's name or alias; an area or a floor; a noun from `kinds`
#   {number} {item}         a number; free text
#   {dozens}                a number above ten
#   {color} and so on       a phrase from `lists`
#   {all} {and} {request}   take no words: every match is meant; another target begins; a "?" is only politeness
#   {bare}                  takes none either: no article follows. With no verb, "the oven on" may be a remark
# A sentence must match with no word left over. Leave out whatever could mean two things: the model gets those.

# Applied to sentences, patterns and names alike. An empty spelling drops the word.
spellings: {
  "%": percent, "°": degrees, degree: degrees, "&": and, please: "", pls: "", plz: "", kindly: "",
  colour: color, grey: gray, television: tv, telly: tv, televisions: tvs, todo: to do, todos: to dos,
  whats: what is, hows: how is, id: i would, livingroom: living room, lightbulb: light bulb, unpause: resume,
  lets: lets, nightlight: night light,
}

numbers: {
  zero: 0, one: 1, two: 2, three: 3, four: 4, five: 5, six: 6, seven: 7, eight: 8, nine: 9, ten: 10, eleven: 11,
  twelve: 12, thirteen: 13, fourteen: 14, fifteen: 15, sixteen: 16, seventeen: 17, eighteen: 18, nineteen: 19,
  twenty: 20, thirty: 30, forty: 40, fifty: 50, sixty: 60, seventy: 70, eighty: 80, ninety: 90,
  hundred: 100, a hundred: 100, one hundred: 100,
}

lists:
  level: {max: 100, maximum: 100, full: 100, highest: 100, half: 50, halfway: 50, half way: 50}
  least: {min: 1, minimum: 1, lowest: 1}
  half: {half: 50, halfway: 50, half way: 50}
  color: {
    red: red, green: green, blue: blue, yellow: yellow, orange: orange, purple: purple, pink: pink, white: white,
    cyan: cyan, magenta: magenta, violet: violet, indigo: indigo, turquoise: turquoise, teal: teal, gold: gold,
    lime: lime, brown: brown, lavender: lavender, crimson: crimson, coral: coral, light blue: lightblue,
    dark blue: darkblue, light green: lightgreen, dark green: darkgreen, dark red: darkred, hot pink: hotpink,
  }
  white: {warm white: 2700, soft white: 3000, cool white: 4000, cold white: 4000, daylight: 6500}
  mode: {heat: heat, heating: heat, cool: cool, cooling: cool, auto: auto, dry: dry, fan only: fan_only}
  on_off: {on: on, off: off, running: on, turned on: on, turned off: off, switched on: on, switched off: off}
  open_closed: {open: open, opened: open, closed: closed, shut: closed}
  locked: {locked: locked, unlocked: unlocked}

# `of` lists domains, or domain.device_class.
kinds:
  - {one: [light, bulb, light bulb], many: [lights, lighting, bulbs, light bulbs], of: [light]}
  - {one: [fan], many: [fans], of: [fan]}
  - {one: [switch], many: [switches], of: [switch]}
  - {one: [outlet, plug, socket], many: [outlets, plugs, sockets], of: [switch.outlet]}
  - {one: [cover], many: [covers], of: [cover]}
  - {one: [blind], many: [blinds], of: [cover.blind]}
  - {one: [shade], many: [shades], of: [cover.shade]}
  - {one: [curtain], many: [curtains, drapes], of: [cover.curtain]}
  - {one: [shutter], many: [shutters], of: [cover.shutter]}
  - {one: [awning], many: [awnings], of: [cover.awning]}
  - {one: [gate], many: [gates], of: [cover.gate]}
  - {one: [garage, garage door], many: [garage doors], of: [cover.garage, binary_sensor.garage_door]}
  - {one: [window], many: [windows], of: [cover.window, binary_sensor.window]}
  - {one: [door], many: [doors], of: [lock, cover.door, binary_sensor.door], is_vague: true}
  - {one: [lock, door lock, deadbolt], many: [locks, door locks], of: [lock], may_be_dropped: true}
  - {one: [valve], many: [valves], of: [valve]}
  - {one: [thermostat], many: [thermostats], of: [climate]}
  - {one: [tv], many: [tvs], of: [media_player.tv]}
  - {one: [speaker], many: [speakers], of: [media_player.speaker]}
  - {one: [player, media player], many: [players, media players], of: [media_player]}
  - {one: [vacuum, vacuum cleaner, robot vacuum, hoover], many: [vacuums], of: [vacuum]}
  - {one: [humidifier], many: [humidifiers], of: [humidifier.humidifier]}
  - {one: [dehumidifier], many: [dehumidifiers], of: [humidifier.dehumidifier]}
  - {one: [scene], of: [scene]}
  - {one: [script], of: [script]}
  - {one: [list], of: [todo]}

# An {item} with one of these is left to the model.
doubts: >-
  and or but plus also it that this these those them they one ones same everything anything something nothing all
  what whatever ingredients not no dont never except without if unless when whenever once until before after then
  at on in from tomorrow today tonight later every some more another back again instead few item items
  thing things stuff him her me us last first completed duplicates
# An {item} does not begin with one of these.
articles: [the, my, our]

replies:
  and: and
  many: "{count} things"
  plural_ending: s
  is: "{things} is {state}."
  are: "{things} are {state}."
  yes: Yes,
  no: No,
  none: "None of them is {state}."
  nothing: nothing
  unconfirmed: "I asked, but that was not confirmed: {state}"
  failed: "I could not do that: {why}."
  waiting: That needs approval. I have asked for it.
  units: {current_temperature: °, temperature: °, percentage: "%"}

# A rule may use those above it. Every sentence may have an `opening` and a `closing`.
rules:
  opening: >-
    [(hey|hi|ok|okay) [caesar]|caesar]
    [(can|could|would|will) you {request}|(i would like|i want|i need) you to|go ahead and|lets] [just]
  closing: "[now|right now] [for me|for us] [thanks|thank you] [caesar]"
  the: the|my|our
  in: in|inside|on|at|of
  where: <in> [<the>] {place}|{place}
  everywhere: (everywhere|(in|throughout|around) <the> [whole|entire] (house|home|apartment|flat)) {all}
  every: (all [of] [<the>]|every|each) {all}
  # With no "in the kitchen" after it.
  named: "[<the>] [{place}] ({name} [{kind}]|{kind})"
  one: <named> [<where>]|<every> [{place}] {kind} [<where>]|[<the>|<every>] {kind} <everywhere>
  target: >-
    <one> [and {and} <one> [and {and} <one>]]
    |[<the>] {place} and {and} [<the>] {place} {kind}
  # The device may go unsaid.
  spot: <target>|[<the>] {place}
  turn: turn|switch|put|flip|pop|power
  set: set|change|adjust|put|turn|make|switch
  percent: (percent|per cent)
  amount: "{number} <percent>|{dozens}|[the] {level} [level]"
  media: "[the|my] (music|song|track|media|playback|audio)"
  via: "[(on|in|for) <spot>]"
  volume: "<spot> volume|[the] volume [(on|of|in|for) <spot>]"
  heat: temperature|temp|heat|heating
  degrees: "{number} [degrees]"
  tell: "[tell me|check|do you know]"

intents:
  - say:
      - "[<turn>] on <target>|(<turn>|{bare}) <target> [back] on [<where>]|<turn> back on <target>|(activate|enable) <target>"
      - "<in> [<the>] {place} <turn> (on <named>|<named> on)|(i want|i need|i would like) <target> on"
    call: {light: turn_on, switch: turn_on, fan: turn_on, input_boolean: turn_on, media_player: turn_on,
           climate: turn_on, humidifier: turn_on, water_heater: turn_on, group: turn_on}
    reply: Turned on {things}.
  - say:
      - "[<turn>|shut] off <target>|(<turn>|shut|{bare}) <target> [back] off [<where>]|(deactivate|disable) <target>"
      - "<in> [<the>] {place} <turn> (off <named>|<named> off)|(i want|i need|i would like) <target> off"
    call: {light: turn_off, switch: turn_off, fan: turn_off, input_boolean: turn_off, media_player: turn_off,
           climate: turn_off, humidifier: turn_off, water_heater: turn_off, group: turn_off}
    reply: Turned off {things}.
  - say: ["(turn|put) out <target>|(turn|put|{bare}) <target> out [<where>]|(kill|cut) <target>"]
    call: {light: turn_off}
    reply: Turned off {things}.
  - say: [toggle <target>]
    call: {light: toggle, switch: toggle, fan: toggle, input_boolean: toggle}
    reply: Toggled {things}.
  - say: ["(activate|run|start|<turn> on|set) [<the>] [scene|script] <named>"]
    call: {scene: turn_on, script: turn_on}
    reply: Started {things}.

  # Lights
  - say:
      - "(<set>|dim|brighten|lower|raise|bring) [up|down] <target> [up|down] to (<amount>|[the] {least}) [brightness] [<where>]"
      - "(<set>|{bare}) <target> [to|at] {number} <percent> [brightness] [<where>]|{bare} <target> to <amount>"
      - "<turn> (on <target>|<target> on) (to|at) ({number} <percent>|{level}) [brightness]"
      - "[<set>] <spot> brightness [level] [to] (<amount>|[the] {least})"
      - "(increase|decrease|lower|raise) <spot> brightness [level] to <amount>"
      - "[<set>|increase|decrease|lower|raise] [the] brightness [level] (of|in|on|for) <spot> to (<amount>|[the] {least})"
      - "<set> [the] brightness to (<amount>|[the] {least}) (of|in|on|for) <spot>"
      - "(dim|brighten) [<the>] {place} to {number} <percent>"
    call: {light: turn_on}
    field: brightness_pct
    implied: place
    reply: Set {things} to {value}%.
  - say: ["(brighten|turn up) <target> by {number} [<percent>]|make <target> {number} <percent> brighter"]
    call: {light: turn_on}
    field: brightness_step_pct
    reply: Brightened {things}.
  - say: ["(dim|turn down) <target> by {number} [<percent>]|make <target> {number} <percent> (dimmer|darker)"]
    call: {light: turn_on}
    field: brightness_step_pct
    divide_by: -1
    reply: Dimmed {things}.
  - say:
      - "(<set>|{bare}) <target> [color] [to] {color} [<where>]|<turn> on <target> [in|to] {color}"
      - "<set> [the] color (of|in|on|for) <spot> to {color}|<set> [<the>] {place} color to {color}"
    call: {light: turn_on}
    field: color_name
    implied: place
    reply: Set {things} to {value}.
  - say: ["[<set>] <target> [color [temperature]] [to] ({white}|{number} (k|kelvin)) [<where>]"]
    call: {light: turn_on}
    field: color_temp_kelvin
    range: [1500, 9000]
    reply: Set {things} to {value} K.

  # Covers, valves and locks. Nothing opens on a bare "garage open", which may be a remark.
  - say: ["open [up] <target> [up|all the way|fully|completely]|fully open <target>"]
    call: {cover: open_cover, valve: open_valve}
    reply: Opened {things}.
  - say: ["(close|shut) <target> [all the way|fully|completely]|fully close <target>"]
    call: {cover: close_cover, valve: close_valve}
    reply: Closed {things}.
  - say: ["(raise|lift|(roll|pull|put) up) <target>|(roll|pull|put) <target> up|{bare} <target> up"]
    call: {cover.blind: open_cover, cover.shade: open_cover, cover.shutter: open_cover}
    reply: Opened {things}.
  - say: ["(lower|(roll|pull|put) down) <target>|(roll|pull|put) <target> down|{bare} <target> down"]
    call: {cover.blind: close_cover, cover.shade: close_cover, cover.shutter: close_cover}
    reply: Closed {things}.
  - say: ["<turn> on <target>|<turn> <target> on"]
    call: {valve: open_valve}
    reply: Opened {things}.
  - say: ["(<turn>|shut) off <target>|(<turn>|shut) <target> off"]
    call: {valve: close_valve}
    reply: Closed {things}.
  - say:
      - "(set|move|put|adjust|open|raise|lower) <target> [position] to ({number} <percent>|{dozens}|{half}) [open] [<where>]"
      - "open <target> {number} <percent>|(open|close) <target> {half}"
      - "set [the] position of <target> to {number} [<percent>]"
    call: {cover: set_cover_position, valve: set_valve_position}
    field: position
    reply: Set {things} to {value}% open.
  - say: ["lock [up] <spot> [up]"]
    call: {lock: lock}
    implied: one
    plural_is_all: true
    reply: Locked {things}.
  - say: [unlock <target>]
    call: {lock: unlock}
    reply: Unlocked {things}.
  - say: [stop <target>]
    call: {cover: stop_cover, valve: stop_valve, fan: turn_off, vacuum: stop}
    reply: Stopped {things}.

  # Fans and climate
  - say: [start <target>]
    call: {fan: turn_on, switch: turn_on}
    reply: Turned on {things}.
  - say:
      - "<set> [up|down] <target> [speed] [up|down] to <amount> [speed] [<where>]"
      - "{bare} <target> [speed] [to|at] {number} <percent>|<set> [the] speed of <target> to <amount>"
      - "<set> [the] fan speed [(in|for|of) <spot>] to <amount> [<where>]"
      - "<turn> (on <target>|<target> on) (to|at) {number} <percent> [speed]"
    call: {fan: set_percentage}
    field: percentage
    implied: one
    reply: Set {things} to {value}%.
  - say:
      - "[<set>|raise|lower|increase|decrease] [up|down] (<target> [temperature]|[<the>] [{place}] <heat>) [up|down]
         [<where>] to <degrees> [<where>]"
      - "(<set>|raise|lower|increase|decrease) [the] <heat> (of|on|for) <spot> to <degrees>"
      - "(<set>|heat|cool|warm) [up|down] <spot> [up|down] to {number} degrees|make it {number} degrees [<where>]"
      - "{bare} <target> {number} degrees"
    call: {climate: set_temperature}
    field: temperature
    range: [5, 95]
    limits: [min_temp, max_temp]
    implied: one
    reply: Set {things} to {value}°.
  - say: ["<set> <target> [mode] to {mode} [mode]|put <target> (in|into|on) {mode} mode"]
    call: {climate: set_hvac_mode}
    field: hvac_mode
    reply: Set {things} to {value}.

  # Media
  - say: ["pause [<spot>]|(pause|stop) <media> <via>|pause (on|in) <spot>|stop playing <via>"]
    call: {media_player: media_pause}
    implied: one
    prefer: playing
    reply: Paused {things}.
  - say: [stop <target>]
    call: {media_player: media_pause}
    reply: Paused {things}.
  - say: ["resume [<spot>]|(resume|continue) (<media>|playing) <via>|resume (on|in) <spot>"]
    call: {media_player: media_play}
    implied: one
    prefer: paused
    reply: Resumed {things}.
  - say: ["([play|(skip|go) to] [the] next (song|track)|skip [this|the] (song|track)) <via>|(next|skip) on <spot>"]
    call: {media_player: media_next_track}
    implied: one
    prefer: playing
    reply: Skipped ahead on {things}.
  - say: ["([play|(skip|go) [back] to] [the] previous|go back (a|one)) (song|track) <via>"]
    call: {media_player: media_previous_track}
    implied: one
    prefer: playing
    reply: Went back on {things}.
  - say:
      - "[set] <volume> <amount> <via>"
      - "[<set>|increase|decrease|raise|lower] [up|down] <volume> [up|down] to (<amount>|{number}) <via>"
    call: {media_player: volume_set}
    field: volume_level
    divide_by: 100
    implied: one
    prefer: playing
    reply: Set the volume of {things} to {value}%.
  - say:
      - "(turn up|increase|raise) (<volume>|<target>|<media> <via>)"
      - "[turn] (<spot> volume|[the] volume|<media>) up <via>|turn <target> up|[make] <target> louder|louder <via>"
    call: {media_player: volume_up}
    implied: one
    prefer: playing
    reply: Turned up {things}.
  - say:
      - "(turn down|decrease|lower|reduce) (<volume>|<target>|<media> <via>)"
      - "[turn] (<spot> volume|[the] volume|<media>) down <via>|turn <target> down|[make] <target> quieter|quieter <via>"
    call: {media_player: volume_down}
    implied: one
    prefer: playing
    reply: Turned down {things}.
  - say: ["mute (<spot>|<media> <via>)"]
    call: {media_player: volume_mute}
    data: {is_volume_muted: true}
    implied: one
    prefer: playing
    reply: Muted {things}.
  - say: ["unmute (<spot>|<media> <via>)"]
    call: {media_player: volume_mute}
    data: {is_volume_muted: false}
    implied: one
    prefer: playing
    reply: Unmuted {things}.

  # Vacuums. "In the kitchen" would ask for one room, which these services cannot do.
  - say: ["(start|run|<turn> on) <named>|<turn> <named> on|start vacuuming|tell <named> to (start [cleaning]|clean)"]
    call: {vacuum: start}
    implied: one
    reply: Started {things}.
  - say:
      - "dock <named>|(send|return) <named> [back] (home|to [the|its] (base|dock|charger))|return <named>"
      - "tell <named> to (dock|go home|(return|go back) to [the|its] (base|dock))"
    call: {vacuum: return_to_base}
    reply: Sent {things} home.
  - say: [pause <named>]
    call: {vacuum: pause}
    reply: Paused {things}.

  # Lists
  - say: ["(add|put) [some|the] {item} (to|on|onto|in) <named>"]
    call: {todo: add_item}
    field: item
    reply: Added {value} to {things}.
  - say: ["(remove|delete|take) [the] {item} (from|off [of]) <named>"]
    call: {todo: remove_item}
    field: item
    reply: Removed {value} from {things}.
  - say:
      - "((check|tick|cross) off|complete) [the] {item} (on|from|in) <named>"
      - "(check|tick|cross) [the] {item} off [of|on] <named>|mark {item} [as] (done|complete|completed) (on|in) <named>"
    call: {todo: update_item}
    field: item
    data: {status: completed}
    reply: Ticked off {value} on {things}.
  - say: ["what is (on|in) <named>|(read|show) [me|out] <named>"]
    call: {todo: get_items}
    data: {status: needs_action}
    reply: "{things} has {value}."

  # Questions
  - say:
      - "(is|are) <target> on or off"
      - "(is|are) <target> [still|currently] {on_off} [<where>]|(did|have) (i|we) (leave|left) <target> {on_off}"
      - "(tell me|check|do you know) (if|whether) <target> (is|are) [still] {on_off}"
      - "((is|are) [there] any [of the]|which|what|how many) {all} [{place}] {kind} [<where>] [is|are] [still] {on_off} [<where>]"
    read: {light: state, switch: state, fan: state, input_boolean: state, humidifier: state, media_player: state,
           climate: state}
    states: {playing: on, paused: on, idle: on, buffering: on, standby: off, heat: on, cool: on, heat_cool: on, auto: on,
             dry: on, fan_only: on}
    plural_is_all: true
  - say:
      - "(is|are) <target> [still|currently] {open_closed} [<where>]|(did|have) (i|we) (leave|left) <target> {open_closed}"
      - "(tell me|check|do you know) (if|whether) <target> (is|are) [still] {open_closed}"
      - "((is|are) [there] any [of the]|which|what|how many) {all} [{place}] {kind} [<where>] [is|are] [still] {open_closed} [<where>]"
    read: {cover: state, valve: state, binary_sensor.door: state, binary_sensor.window: state,
           binary_sensor.garage_door: state, binary_sensor.opening: state}
    states: {on: open, off: closed}
    plural_is_all: true
  - say:
      - "(is|are) <target> [still|currently] {locked} [<where>]|(did|have) (i|we) (leave|left) <target> {locked}"
      - "(tell me|check|do you know) (if|whether) <target> (is|are) [still] {locked}"
      - "((is|are) [there] any [of the]|which|what|how many) {all} [{place}] {kind} [<where>] [is|are] [still] {locked} [<where>]"
    read: {lock: state}
    plural_is_all: true
  - say:
      - "<tell> how (warm|hot|cold|cool) (is [<the>] {place}|is it <where>|it is <where>)"
      - "(what is|tell me) [the] [current] ({place} (temperature|temp)|(temperature|temp) [like] (<where>|(of|on|at) <named>))"
      - "what temperature is ([<the>] {place}|it <where>)|{place} temperature|temperature <where>"
    read: {sensor.temperature: state, climate: current_temperature}
    implied: place
  - say: ["what (is|temperature is) <target> set (to|at)"]
    read: {climate: temperature, fan: percentage}
  - say: ["how humid (is [<the>] {place}|is it <where>)|(what is|tell me) [the] [current] ({place} humidity|humidity <where>)"]
    read: {sensor.humidity: state}
    implied: place
  - say: ["(what is|tell me) [the] [current] {name} [<where>]"]
    read: {sensor: state}
  - say: ["(what is|tell me) [the] [current] ((state|status) of <target>|<target> (state|status))"]
    read: {light: state, switch: state, fan: state, cover: state, valve: state, lock: state, climate: state,
           media_player: state, vacuum: state, sensor: state, input_boolean: state, humidifier: state}
