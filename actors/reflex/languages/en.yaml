# English, for the reflex. To add a language, translate this file and name it in CAESAR_REFLEX__LANGUAGE_PATH.
#
# A pattern holds words, (one|other), [optional], <rule> and {slot}. Case and punctuation do not count.
#   {name} {place} {kind}     an entity's name or alias; an area or a floor; a noun from `kinds`
#   {number} {dozens}         a number; a number above ten
#   {item} {text} {label}     a few free words; any number of them; a timer's name
#   {area}                    an area as a value, such as the room to vacuum
#   {duration} {length}       a time to set or add; the time by which a running timer is known
#   {delay}                   how long to wait before the command is carried out
#   {color} and so on         a phrase from `lists`
# These slots take no words:
#   {all} {here} {it}         every match is meant; those in the speaker's room; what was last named
#   {any} {which} {count}     like {all}, and the kind of answer that the question wants
#   {and} {request}           another target begins; a "?" is only politeness
#   {bare}                    no article follows. With no verb, "the oven on" may be a remark
#   {gerund}                  the next word is one of `gerunds`
# A sentence must match with no word left over. Leave out whatever could mean two things: the model gets those.

code: en

# Applied to sentences, patterns and names alike. An empty spelling drops the word.
spellings: {
  "%": percent, "°": degrees, degree: degrees, "&": and, please: "", pls: "", plz: "", kindly: "",
  um: "", umm: "", uh: "", uhm: "", er: "", erm: "", hmm: "",
  colour: color, grey: gray, television: tv, telly: tv, televisions: tvs, todo: to do, todos: to dos,
  whats: what is, hows: how is, wheres: where is, whos: who is, id: i would, livingroom: living room,
  lightbulb: light bulb, unpause: resume, lets: lets, nightlight: night light, anybody: anyone, everybody: everyone,
  somebody: someone, outdoor: outside, outdoors: outside, aircon: ac, nevermind: never mind,
  hr: hour, hrs: hours, mins: minutes, sec: second, secs: seconds, min: minute,
}

numbers: {
  zero: 0, one: 1, two: 2, three: 3, four: 4, five: 5, six: 6, seven: 7, eight: 8, nine: 9, ten: 10, eleven: 11,
  twelve: 12, thirteen: 13, fourteen: 14, fifteen: 15, sixteen: 16, seventeen: 17, eighteen: 18, nineteen: 19,
  twenty: 20, thirty: 30, forty: 40, fifty: 50, sixty: 60, seventy: 70, eighty: 80, ninety: 90,
  hundred: 100, a hundred: 100, one hundred: 100,
}

gerunds: {
  turning: turn, switching: switch, putting: put, opening: open, closing: close, shutting: shut, locking: lock,
  unlocking: unlock, dimming: dim, brightening: brighten, setting: set, starting: start, stopping: stop,
  pausing: pause, lowering: lower, raising: raise, adding: add, muting: mute, making: make, sending: send,
  skipping: skip, running: run, vacuuming: vacuum, drawing: draw, cancelling: cancel, changing: change,
}

lists:
  level: {max: 100, maximum: 100, full: 100, highest: 100, half: 50, halfway: 50, half way: 50, a quarter: 25}
  # "Min" is spelt "minute" above.
  least: {minute: 1, minimum: 1, lowest: 1}
  half: {half: 50, halfway: 50, half way: 50, a quarter: 25, three quarters: 75}
  speed: {low: 33, medium: 66, high: 100}
  fan_mode: {low: low, medium: medium, high: high, auto: auto, quiet: quiet}
  few: {a: 1, one: 1, a couple of: 2, a couple: 2, half a: 0.5}
  color: {
    red: red, green: green, blue: blue, yellow: yellow, orange: orange, purple: purple, pink: pink, white: white,
    cyan: cyan, magenta: magenta, violet: violet, indigo: indigo, turquoise: turquoise, teal: teal, gold: gold,
    lime: lime, brown: brown, lavender: lavender, crimson: crimson, coral: coral, light blue: lightblue,
    dark blue: darkblue, light green: lightgreen, dark green: darkgreen, dark red: darkred, hot pink: hotpink,
  }
  white: {
    candlelight: 1900, candle light: 1900, warm white: 2700, soft white: 3000, neutral white: 4000, cool white: 4000,
    cold white: 4000, daylight: 6500, daylight white: 6500,
  }
  mode: {heat: heat, heating: heat, cool: cool, cooling: cool, auto: auto, dry: dry, fan only: fan_only}
  on_off: {on: on, off: off, running: on, turned on: on, turned off: off, switched on: on, switched off: off, left on: on}
  open_closed: {open: open, opened: open, closed: closed, shut: closed, left open: open}
  up_down: {up: open, down: closed, drawn: closed}
  locked: {locked: locked, unlocked: unlocked}
  home_away: {home: home, at home: home, in: home, back: home, back home: home, in the house: home, out: away, away: away}
  # With no verb, only these name a timer: "snooze timer five minutes" must not start one.
  common_label: {pasta: pasta, egg: egg, tea: tea, rice: rice, pizza: pizza, oven: oven, laundry: laundry, bread: bread}

# `of` lists domains, or domain.device_class.
kinds:
  - {one: [light, bulb, light bulb], many: [lights, lighting, bulbs, light bulbs], of: [light]}
  - {one: [lamp], many: [lamps], of: [light], needs_name: true}
  - {one: [fan], many: [fans], of: [fan]}
  - {one: [switch], many: [switches], of: [switch], may_be_dropped: true}
  - {one: [outlet, plug, socket, smart plug], many: [outlets, plugs, sockets], of: [switch.outlet], may_be_dropped: true}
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
  - {one: [thermostat, heating], many: [thermostats], of: [climate]}
  - {one: [tv], many: [tvs], of: [media_player.tv]}
  - {one: [speaker], many: [speakers], of: [media_player.speaker]}
  - {one: [player, media player], many: [players, media players], of: [media_player]}
  - {one: [vacuum, vacuum cleaner, robot vacuum, robot, hoover], many: [vacuums], of: [vacuum]}
  - {one: [mower, lawn mower], many: [mowers], of: [lawn_mower]}
  - {one: [humidifier], many: [humidifiers], of: [humidifier.humidifier]}
  - {one: [dehumidifier], many: [dehumidifiers], of: [humidifier.dehumidifier]}
  - {one: [scene], of: [scene], may_be_dropped: true}
  - {one: [script, routine], of: [script], may_be_dropped: true}
  - {one: [list], of: [todo], may_be_dropped: true}
  - {one: [temperature, temp], many: [temperatures], of: [sensor.temperature]}
  - {one: [humidity], of: [sensor.humidity]}
  - {one: [battery, charge], many: [batteries], of: [sensor.battery]}
  - {one: [power, wattage], of: [sensor.power]}
  - {one: [energy], of: [sensor.energy]}
  - {one: [co2, carbon dioxide], of: [sensor.carbon_dioxide]}
  - {one: [carbon monoxide], of: [sensor.carbon_monoxide]}
  - {one: [air quality], of: [sensor.aqi, sensor.pm25]}
  - {one: [illuminance, light level, lux], of: [sensor.illuminance]}
  - {one: [pressure, air pressure], of: [sensor.pressure, sensor.atmospheric_pressure]}
  - {one: [moisture, soil moisture], of: [sensor.moisture]}
  - {one: [voltage], of: [sensor.voltage]}
  - {one: [motion, movement, motion sensor], many: [motion sensors], of: [binary_sensor.motion, binary_sensor.occupancy]}
  - {one: [leak, water leak], many: [leaks], of: [binary_sensor.moisture]}
  - {one: [smoke], of: [binary_sensor.smoke]}

# An {item} with one of these is left to the model.
doubts: >-
  and or but plus also it that this these those them they one ones same everything anything something nothing all
  what whatever ingredients not no dont never except without if unless when whenever once until before after then
  at on in from tomorrow today tonight later every some more another back again instead few item items
  thing things stuff him her me us last first completed duplicates as
# A part of a name that has only these words names nothing.
vague_words: >-
  's the my our a an of and on off in up down to for left right main big small front back top bottom room floor house
  home all night day time mode sensor status level water power smart it area do
# People leave these off the end of a place's name.
place_nouns: [room, bedroom]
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
  units: {current_temperature: °, temperature: °, percentage: "%", brightness_pct: "%", volume_level: "%",
          current_position: "% open"}
  opposites: [[on, off], [open, closed], [locked, unlocked], [home, away]]

# Without it, the model gets every sentence that needs a question back, or holds two commands.
dialogue:
  which: "Which one: {things}?"
  or: or
  in_area: "{name} in {area}"
  confirm: That would open {things}. Are you sure?
  cancelled: Okay.
  one_refused: "I did none of that: {why}."
  one_needs_approval: I did none of that, because one part needs approval. Ask for that part alone.
  conjunctions: [and, then, and then, and also, also]
  fillers: the my one in on i mean meant just only thanks timer reminder for about
  yes_answers: [yes, yeah, yep, sure, ok, okay, confirm, do it, go ahead, yes do it, yes go ahead, yes i am, i am,
                yes im sure, im sure, yes thanks]
  no_answers: [no, nope, no thanks, neither, none, cancel, stop, dont, never mind, forget it]
  all_answers: [both, both of them, all, all of them]
  ordinals: [first, second, third, fourth]

# Without it, the model gets every sentence with a duration.
timers:
  units:
    - {seconds: 86400, one: day, many: days}
    - {seconds: 3600, one: hour, many: hours}
    - {seconds: 60, one: minute, many: minutes}
    - {seconds: 1, one: second, many: seconds}
  amounts: {
    a: 1, an: 1, half: 0.5, half a: 0.5, half an: 0.5, a half: 0.5, quarter: 0.25, a quarter: 0.25,
    quarter of an: 0.25, a quarter of an: 0.25, three quarters of an: 0.75, a couple of: 2, a couple: 2,
  }
  and_a_half: and a half
  more: more extra
  not_labels: >-
    a an the my our for to of by is new quick timer timers countdown sleep half quarter couple other current next
    running both any thanks thank now caesar up off called named
  text_doubts: >-
    not no dont never if unless when whenever until every tomorrow tonight later it that this them again
    thanks thank now caesar
  named: the {value} timer
  unnamed: the timer for {value}
  reminder: "the reminder \"{value}\""
  running: "{things} has {left} left."
  paused: "{things} is paused with {left} left."
  none: There is no such timer.
  ring: Time is up on {things}.
  ring_reminder: "Reminder: {value}."
  delayed: I will see to {things} in {value}.

# A rule may use those above it. Every sentence may have an `opening` and a `closing`.
rules:
  opening: >-
    [(hey|hi|ok|okay|oh|right|alright|so|yeah|well|actually) [so|caesar]|caesar] [now] [in {delay} [time]|wait {delay} [and] then]
    [(can|could|would|will) (you|we) {request} [possibly|maybe|go ahead and]|(would|do) you mind {request} {gerund}
     |(i would like|i want|i need) (you to|to)|(do you think|i wonder if) you could {request}|go ahead and|lets
     |do me a (favor|favour) and] [just|quickly]
  closing: >-
    [now|right now|again|real quick|(in|after) {delay} [time|from now]] [for me|for us]
    [(will|would|could|can) you {request}] [thanks|thank you|cheers] [caesar]
  the: the|my|our
  in: in|inside|on|at|of
  here: (in here|here|in (this|the) room) {here}
  where: <in> [<the>] {place}|{place}|<here>
  house: "(<the>|this) [whole|entire] (house|home|apartment|flat)"
  everywhere: (everywhere|(in|throughout|around) <house>) {all}
  every: (all [of] [<the>]|every [single]|each) {all}
  it: (it|them|that|those) {it}
  # With no "in the kitchen" after it.
  named: "[<the>|this {here}|these {here}] [{place}] ({name} [{kind}]|{kind})"
  one: >-
    <named> [<where>]|<every> [{place}] ({name} [{kind}]|{kind}) [<where>]|[<the>|<every>] {kind} <everywhere>
    |both [of] [<the>] [{place}] ({name} [{kind}]|{place} {kind}|{kind} <where>)
  target: >-
    <it>|<one> [and {and} <one> [and {and} <one>]]
    |[<the>] {place} and {and} [<the>] {place} {kind}
  # The device may go unsaid.
  spot: <target>|[<the>] {place}
  turn: turn|switch|put|flip|flick|pop|power
  set: set|change|adjust|put|turn|make|switch
  want: i want|i need|i would like|(can|could) (i|we) (have|get) {request}|get|have|give me
  bit: a (bit|little [bit]|touch|tad|notch|smidge)|slightly|some
  percent: (percent|per cent)
  amount: "[about|around] ({number} <percent>|{dozens})|[the] {level} [level]"
  media: "[the|my|this] (music|song|track|media|playback|audio|sound|podcast|movie|film|show|episode)"
  via: "[(on|in|for) <spot>|<here>]"
  volume: "<spot> ['s] volume|[the] volume [(on|of|in|for) <spot>]"
  heat: temperature|temp|heat|heating|thermostat
  heating: "[<the>] [{place}] <heat> [<where>]|[the] <heat> (of|on|for) <target>"
  degrees: "{number} [degrees]"
  by_degrees: "[by] ({number}|{few}) degrees|by {number}"
  tell: "[tell me|check|do you know|let me know|any idea]"
  ask: (what is|tell me|check|give me|get me|read me|<tell> what is) [<the>] [current]
  whether: (tell me|check|do you know|let me know|see) (if|whether)
  still: "[still|currently|already|all]"
  moment: "[at the moment|currently|today]"
  timer: timer|countdown
  a_timer: "[a|an|another|the] [new|quick]"
  the_timer: >-
    [<the>|that|this] [{label}|{length}] <timer>
    |[<the>] <timer> (for|called|named) ([<the>] {label}|{length})
  start: set|set up|start|create|make|begin|give me|put on|i need|i want|i would like|(can|could) i (have|get) {request}
  cancel: cancel|stop|delete|clear|remove|kill|end|scrap|forget|get rid of|turn off

intents:
  - say:
      - "[<turn>] on <target>|(<turn>|<want>|{bare}) <target> [back] on [<where>]|<turn> back on <target>"
      - "(activate|enable|power up|fire up) <target>|<want> <target> (turned|switched) on"
      - "<in> [<the>] {place} <turn> (on (<named>|<every> {kind})|<named> on)"
    call: {light: turn_on, switch: turn_on, fan: turn_on, input_boolean: turn_on, media_player: turn_on,
           climate: turn_on, humidifier: turn_on, water_heater: turn_on, group: turn_on}
    reply: Turned on {things}.
  - say:
      - "[<turn>|shut] off <target>|(<turn>|shut|<want>|{bare}) <target> [back] off [<where>]"
      - "(deactivate|disable|power down|shut down) <target>|<want> <target> (turned|switched) off"
      - "<in> [<the>] {place} <turn> (off (<named>|<every> {kind})|<named> off)"
    call: {light: turn_off, switch: turn_off, fan: turn_off, input_boolean: turn_off, media_player: turn_off,
           climate: turn_off, humidifier: turn_off, water_heater: turn_off, group: turn_off}
    reply: Turned off {things}.
  - say: ["(turn|put) out <target>|(turn|put|{bare}) <target> out [<where>]"]
    call: {light: turn_off}
    reply: Turned off {things}.
  - say: ["(kill|cut) <target>"]
    call: {light: turn_off, fan: turn_off, switch: turn_off}
    reply: Turned off {things}.
  - say: ["light up [<the>] {place}"]
    call: {light: turn_on}
    implied: place
    reply: Turned on {things}.
  - say: [toggle <target>]
    call: {light: toggle, switch: toggle, fan: toggle, input_boolean: toggle}
    reply: Toggled {things}.
  - say:
      - "(activate|run|start|trigger|launch|execute|kick off|do|<turn> on|set|switch to) [<the>] [scene|script] <named> [mode]"
      - "set the scene (to|for) {name}|<turn> <named> on|{bare} {name} ({kind}|mode)|(scene|script) {name}"
    call: {scene: turn_on, script: turn_on}
    reply: Started {things}.

  # Lights
  - say:
      - "(<set>|dim|brighten|lower|raise|bring|drop|take) [up|down] <target> [up|down] to (<amount>|[the] {least}) [brightness] [<where>]"
      - "(<set>|dim|<want>|{bare}) <target> [to|at|on] ({number} <percent>|{level} brightness) [brightness] [<where>]"
      - "{bare} <target> [up|down] to <amount> [brightness]|(<set>|{bare}) <target> (on|at) {level}"
      - "(<turn> on <target>|(<turn>|{bare}) <target> on) (to|at) ({number} <percent>|{level}) [brightness]"
      - "[<set>] (<spot> ['s]|[the]) brightness [level] [to] (<amount>|[the] {least}) [<where>]"
      - "(increase|decrease|lower|raise) <spot> brightness [level] to <amount>"
      - "[<set>|increase|decrease|lower|raise] [the] brightness [level] (of|in|on|for) <spot> to (<amount>|[the] {least})"
      - "<set> [the] brightness to (<amount>|[the] {least}) (of|for) <spot>|[<set>] [the] brightness [to] <amount> on <target>"
      - "(dim|brighten) [<the>] {place} to <amount>|{level} brightness (in|on|for) <spot>"
    call: {light: turn_on}
    field: brightness_pct
    implied: place
    reply: Set {things} to {value}%.
  - say: ["(turn|bring|put) <target> (all the way up|up all the way)"]
    call: {light: turn_on}
    data: {brightness_pct: 100}
    reply: Set {things} to 100%.
  - say:
      - "(brighten [up] <spot>|turn up <target>|turn <target> up) by {number} [<percent>]|make <target> {number} <percent> brighter"
      - "(increase|raise) (<spot> brightness|[the] brightness [(of|in|on) <spot>]) by {number} [<percent>]"
    call: {light: turn_on}
    field: brightness_step_pct
    implied: place
    reply: Brightened {things}.
  - say:
      - "(dim <spot>|turn down <target>|turn <target> down) by {number} [<percent>]|make <target> {number} <percent> (dimmer|darker)"
      - "(decrease|lower|reduce) (<spot> brightness|[the] brightness [(of|in|on) <spot>]) by {number} [<percent>]"
    call: {light: turn_on}
    field: brightness_step_pct
    divide_by: -1
    implied: place
    reply: Dimmed {things}.
  - say:
      - "(brighten [up] <spot> [up]|(turn|bring|bump) up <target>|(turn|bring|bump|{bare}) <target> up|raise <target>) [<bit>] [<where>]"
      - "[make|<want>] (<spot>|it) [<bit>] brighter [<where>]|[<bit>] (brighter|more light) [<where>]|brighten (it|things) [up] [<bit>] <where>"
      - "(increase|raise|turn up|bump up) (<spot> brightness|[the] brightness [(of|in|on) <spot>]) [<bit>]"
      - "[turn] (<spot> brightness|[the] brightness) up [<bit>] <via>"
    call: {light: turn_on}
    data: {brightness_step_pct: 20}
    implied: place
    reply: Brightened {things}.
  - say:
      - "(dim [down] <spot> [down]|(turn|bring|tone) down <target>|(turn|bring|tone|{bare}) <target> down|lower <target>) [<bit>] [<where>]"
      - "[make|<want>] (<spot>|it) [<bit>] (dimmer|darker|less bright) [<where>]|[<bit>] (dimmer|less light) [<where>]|dim it [<bit>] <where>"
      - "(decrease|lower|reduce|turn down) (<spot> brightness|[the] brightness [(of|in|on) <spot>]) [<bit>]"
      - "[turn] (<spot> brightness|[the] brightness) down [<bit>] <via>"
    call: {light: turn_on}
    data: {brightness_step_pct: -20}
    implied: place
    reply: Dimmed {things}.
  - say:
      - "(<set>|<want>|{bare}) <target> [color] [to|go] {color} [<where>]|<turn> on <target> [in|to] {color}"
      - "<set> [the] color (of|in|on|for) <spot> to {color}|<set> [<the>] {place} color to {color}"
    call: {light: turn_on}
    field: color_name
    implied: place
    reply: Set {things} to {value}.
  - say:
      - "[<set>|<want>] <target> [color [temperature]] [to] [a] ({white}|{number} (k|kelvin)) [<where>]"
      - "<set> [the] color temperature (of|in|on|for) <spot> to ({white}|{number} [k|kelvin])"
    call: {light: turn_on}
    field: color_temp_kelvin
    range: [1500, 9000]
    implied: place
    reply: Set {things} to {value} K.
  - say: ["[make|<want>] <target> [<bit>] [a] warmer [white|color] [<where>]|warm up <target> [<bit>]|warm <target> up [<bit>]|warmer {kind} [<where>]"]
    call: {light: turn_on}
    field: color_temp_kelvin
    step: {by: -500, from: 3500}
    range: [2000, 6500]
    limits: [min_color_temp_kelvin, max_color_temp_kelvin]
    reply: Made {things} warmer.
  - say: ["[make|<want>] <target> [<bit>] [a] (cooler|colder|whiter) [white|color] [<where>]|cool down <target> [<bit>]|cool <target> down [<bit>]|cooler {kind} [<where>]"]
    call: {light: turn_on}
    field: color_temp_kelvin
    step: {by: 500, from: 3500}
    range: [2000, 6500]
    limits: [min_color_temp_kelvin, max_color_temp_kelvin]
    reply: Made {things} cooler.

  # Covers, valves and locks. Nothing opens on a bare "garage open", which may be a remark.
  - say: ["open [up] <target> [up] [all the way|fully|completely] [<where>]|fully open <target>|<want> <target> (open|opened)"]
    call: {cover: open_cover, valve: open_valve}
    reply: Opened {things}.
  - say: ["(close|shut) [up] <target> [up] [all the way|fully|completely] [<where>]|fully close <target>|<want> <target> (closed|shut)"]
    call: {cover: close_cover, valve: close_valve}
    reply: Closed {things}.
  - say: ["(raise|lift|(roll|pull|put|bring) up) <target>|(roll|pull|put|bring|{bare}) <target> up [<where>]"]
    call: {cover.blind: open_cover, cover.shade: open_cover, cover.shutter: open_cover}
    reply: Opened {things}.
  - say: ["(lower|drop|(roll|pull|put|bring) down) <target>|(roll|pull|put|bring|{bare}) <target> down [<where>]"]
    call: {cover.blind: close_cover, cover.shade: close_cover, cover.shutter: close_cover}
    reply: Closed {things}.
  - say: ["<turn> on <target>|<turn> <target> on"]
    call: {valve: open_valve}
    reply: Opened {things}.
  - say: ["(<turn>|shut) off <target>|(<turn>|shut) <target> off"]
    call: {valve: close_valve}
    reply: Closed {things}.
  - say:
      - "(set|move|put|adjust|open|raise|lower|bring) <target> [position|up|down] (to|at) ([about] {number} <percent>|{dozens}|{half}) [open] [<where>]"
      - "open <target> [about] ({number} <percent>|{half} [of the way])|(close|lower|raise) <target> {half}|{half} open <target>"
      - "set [the] position (of|on|for) <target> to {number} [<percent>]|{bare} <target> to ({number} <percent>|{dozens}|{half})"
    call: {cover: set_cover_position, valve: set_valve_position}
    field: position
    reply: Set {things} to {value}% open.
  - say: ["lock [up] <spot> [up]|<want> <target> locked|make sure <target> (is|are) locked|lock up [<house>] {all}|lock <house> {all}"]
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
  - say: ["start [up] <target>|get <target> going"]
    call: {fan: turn_on, switch: turn_on}
    reply: Turned on {things}.
  - say:
      - "(<set>|run) [up|down] <target> [speed] [up|down] (to|at|on) (<amount>|{speed}) [speed|power|blast] [<where>]"
      - "{bare} <target> [speed] ([to|at] {number} <percent>|(to|on) ({dozens}|{level}|{speed}) [speed])"
      - "<set> [the] speed (of|on) <target> to (<amount>|{speed})"
      - "<turn> (on <target>|<target> on) (to|at) ({number} <percent>|{level}|{speed}) [speed]"
    call: {fan: set_percentage}
    field: percentage
    reply: Set {things} to {value}%.
  - say: ["[<set>] [the] fan speed [(in|for|of) <spot>] [to] <amount> [<where>]"]
    call: {fan: set_percentage}
    field: percentage
    implied: one
    reply: Set {things} to {value}%.
  - say: ["((turn|speed) up <target>|(turn|speed) <target> up|increase <target> speed|[make] <target> [go] faster) [<bit>]"]
    call: {fan: increase_speed}
    reply: Turned up {things}.
  - say: ["((turn|slow) down <target>|(turn|slow) <target> down|(decrease|lower|reduce) <target> speed|[make] <target> [go] slower) [<bit>]"]
    call: {fan: decrease_speed}
    reply: Turned down {things}.
  - say:
      - "[<set>|raise|lower|increase|decrease|bump|drop|bring|crank] [up|down] (<target> [temperature]|<heating>) [up|down]
         to <degrees> [<where>]"
      - "(<set>|<want>) (<target>|<heating>) (at|on) <degrees> [<where>]"
      - "(<set>|heat|cool|warm) [up|down] <spot> [up|down] to {number} degrees|(heat|cool|warm) [up|down] <spot> [up|down] to {dozens}"
      - "make (it|[<the>] {place}) {number} degrees [<where>]|{bare} (<target>|<heating>) ({number} degrees|{dozens})"
    call: {climate: set_temperature}
    field: temperature
    range: [5, 95]
    limits: [min_temp, max_temp]
    implied: one
    reply: Set {things} to {value}°.
  # "Turn up the AC" may mean colder, so a step needs a word for heat.
  - say:
      - "((turn|bump|put|crank|nudge) up <heating>|[turn|bump|put|crank|nudge] <heating> up|(raise|increase) <heating>) [<bit>|<by_degrees>] [<where>]"
      - "make (it|[<the>] {place}) [<bit>|({number}|{few}) degrees] warmer [<where>]"
      - "warm (up [<the>] {place}|(it|[<the>] {place}) up) [<bit>|<by_degrees>] [<where>]"
    call: {climate: set_temperature}
    field: temperature
    step: {by: 1}
    range: [5, 95]
    limits: [min_temp, max_temp]
    implied: one
    reply: Turned up {things}.
  - say:
      - "((turn|bump|put|nudge|knock) down <heating>|[turn|bump|put|nudge|knock] <heating> down|(lower|decrease|reduce|drop) <heating>) [<bit>|<by_degrees>] [<where>]"
      - "make (it|[<the>] {place}) [<bit>|({number}|{few}) degrees] (cooler|colder) [<where>]"
      - "cool (down [<the>] {place}|(it|[<the>] {place}) down) [<bit>|<by_degrees>] [<where>]"
    call: {climate: set_temperature}
    field: temperature
    step: {by: -1}
    range: [5, 95]
    limits: [min_temp, max_temp]
    implied: one
    reply: Turned down {things}.
  - say: ["<set> <target> [mode] to {mode} [mode]|put <target> (in|into|on) {mode} mode"]
    call: {climate: set_hvac_mode}
    field: hvac_mode
    reply: Set {things} to {value}.
  - say: ["<set> (<named> fan (mode|speed)|[the] fan (mode|speed) (of|on) <target>|[the] fan mode [<where>]) to {fan_mode}"]
    call: {climate: set_fan_mode}
    field: fan_mode
    implied: one
    reply: Set the fan of {things} to {value}.

  # Media
  - say: ["pause [<spot>|it|this]|(pause|stop) <media> <via>|pause (on|in) <spot>|stop playing <via>|put <target> on pause"]
    call: {media_player: media_pause}
    implied: one
    prefer: playing
    reply: Paused {things}.
  - say: [stop <target>]
    call: {media_player: media_pause}
    reply: Paused {things}.
  - say:
      - "resume [<spot>]|(resume|continue) (<media>|playing) <via>|resume (on|in) <spot>"
      - "(keep|carry on) playing <via>|(press|hit) play <via>|play [<target>]|play [the] music <via>|play on <spot>"
    call: {media_player: media_play}
    implied: one
    prefer: paused
    reply: Resumed {things}.
  - say:
      - "([play|(skip|go) to] [the] next (song|track|episode|one)|skip [this|the|that|a] (song|track|one)|skip this) <via>"
      - "(next|skip) on <spot>|skip|{bare} <target> next (song|track)"
    call: {media_player: media_next_track}
    implied: one
    prefer: playing
    reply: Skipped ahead on {things}.
  - say:
      - "([play|(skip|go) [back] to] [the] previous|(go|skip) back (a|one|to the last)|back (a|one)|play the last) (song|track) <via>"
      - "previous on <spot>|{bare} <target> previous (song|track)"
    call: {media_player: media_previous_track}
    implied: one
    prefer: playing
    reply: Went back on {things}.
  - say:
      - "[set] <volume> [at] <amount> <via>|<set> <volume> (at|on) <amount>|(<set>|<want>) <target> (to|at|on) (volume (<amount>|{number})|<amount> volume)"
      - "[<set>|increase|decrease|raise|lower|bring] [up|down] <volume> [up|down] to (<amount>|{number}) <via>"
      - "turn ((up|down) (<target>|<media>)|(<target>|<media>) (up|down)) to <amount>"
    call: {media_player: volume_set}
    field: volume_level
    divide_by: 100
    implied: one
    prefer: playing
    prefers_room: true
    reply: Set the volume of {things} to {value}%.
  - say:
      - "((turn|crank|bump|pump) up|increase|raise) (<volume>|<target>|<media> <via>) [<bit>]"
      - "[turn|crank|bump] (<spot> volume|[the] volume|<media>) up [<bit>] <via>|(turn|crank|{bare}) <target> up [<bit>]"
      - "[make] (<target>|<media>) [<bit>] louder <via>|[<bit>] louder <via>|(turn it up [<bit>]|make it [<bit>] louder) ((on|in) <spot>|<here>)"
    call: {media_player: volume_up}
    implied: one
    prefer: playing
    prefers_room: true
    reply: Turned up {things}.
  - say:
      - "((turn|bring) down|decrease|lower|reduce) (<volume>|<target>|<media> <via>) [<bit>]"
      - "[turn|bring] (<spot> volume|[the] volume|<media>) down [<bit>] <via>|(turn|{bare}) <target> down [<bit>]"
      - "[make] (<target>|<media>) [<bit>] (quieter|softer) <via>|[<bit>] quieter <via>"
      - "(turn it down [<bit>]|make it [<bit>] quieter) ((on|in) <spot>|<here>)"
    call: {media_player: volume_down}
    implied: one
    prefer: playing
    prefers_room: true
    reply: Turned down {things}.
  - say: ["((turn up|increase|raise) (<volume>|<target>)|[turn] (<volume>|<target>) up) by {number} [<percent>] <via>"]
    call: {media_player: volume_set}
    field: volume_level
    step: {by: 10}
    divide_by: 100
    implied: one
    prefer: playing
    prefers_room: true
    reply: Turned up {things}.
  - say: ["((turn down|decrease|lower|reduce) (<volume>|<target>)|[turn] (<volume>|<target>) down) by {number} [<percent>] <via>"]
    call: {media_player: volume_set}
    field: volume_level
    step: {by: -10}
    divide_by: 100
    implied: one
    prefer: playing
    prefers_room: true
    reply: Turned down {things}.
  - say: ["mute [<spot>|<media> <via>]|silence <target>|put <target> on mute"]
    call: {media_player: volume_mute}
    data: {is_volume_muted: true}
    implied: one
    prefer: playing
    prefers_room: true
    reply: Muted {things}.
  - say: ["unmute [<spot>|<media> <via>]|take <target> off mute"]
    call: {media_player: volume_mute}
    data: {is_volume_muted: false}
    implied: one
    prefer: playing
    prefers_room: true
    reply: Unmuted {things}.
  - say: ["play {item} on <one>"]
    call: {media_player: search_media}
    field: search_query
    is_fallback: true
    reply: Playing {value} on {things}.
    not_found: "{things} found nothing for {value}."
  - say: ["(announce|broadcast) {text} {all}"]
    call: {assist_satellite: announce}
    field: message
    implied: place
    reply: Announced on {things}.

  # Vacuums and mowers
  - say:
      - "(start|run|<turn> on) <named>|<turn> <named> on|start (vacuuming|hoovering)|(vacuum|hoover) <house>|get <named> going"
      - "(tell|get|ask) <named> to (start [cleaning|vacuuming]|clean [<house>])|(have|let) <named> (start [cleaning]|clean [<house>])"
    call: {vacuum: start}
    implied: one
    reply: Started {things}.
  - say:
      - "[go] (vacuum|hoover|start vacuuming) [in] [<the>] {area} [floor]|(start|run) <named> in [<the>] {area}"
      - "send <named> (to|into|to (clean|do|vacuum)) [<the>] {area}|((tell|get|ask) <named> to|(have|let) <named>) (clean|vacuum|hoover|do) [<the>] {area}"
      - "clean [<the>] {area} with <named>"
    call: {vacuum: clean_area}
    field: cleaning_area_id
    implied: one
    reply: Sent {things} to {value}.
  - say:
      - "dock <named>|(send|return) <named> [back] (home|to [the|its|his|her] (base|dock|charger|charging (dock|station)))"
      - "return <named>|send <named> back|(tell|get|ask) <named> to (dock|go home|(return|go [back]) to [the|its] (base|dock|charger))"
    call: {vacuum: return_to_base, lawn_mower: dock}
    reply: Sent {things} home.
  - say: [pause <named>]
    call: {vacuum: pause, lawn_mower: pause}
    reply: Paused {things}.
  - say: ["(start|run) <named>|mow the (lawn|grass)|start mowing"]
    call: {lawn_mower: start_mowing}
    implied: one
    reply: Started {things}.

  # Lists
  - say: ["(add|put|stick|pop|write) [some|the] {item} (to|on|onto|in) <named>"]
    call: {todo: add_item}
    field: item
    reply: Added {value} to {things}.
  - say: ["(remove|delete|take) [the] {item} (from|off [of]) <named>"]
    call: {todo: remove_item}
    field: item
    reply: Removed {value} from {things}.
  - say:
      - "((check|tick|cross) off|complete) [the] {item} (on|from|in) <named>"
      - "(check|tick|cross) [the] {item} off [of|on|from] <named>|mark [the] {item} [as] (done|complete|completed|bought) (on|in) <named>"
    call: {todo: update_item}
    field: item
    data: {status: completed}
    reply: Ticked off {value} on {things}.
  - say: ["<tell> what is (on|in) <named>|(read|show) [me|out] <named>"]
    call: {todo: get_items}
    data: {status: needs_action}
    reply: "{things} has {value}."

  # Timers and reminders
  - say:
      - "<start> <a_timer> [{label}] <timer> [for|of] {duration}|<start> <a_timer> {duration} [{label}] <timer>"
      - "[<start>] <a_timer> (<timer> [for] {duration}|{duration} <timer>) ((called|named) {label}|for [<the>] {label})"
      - "[<start>] <a_timer> <timer> (called|named|for [<the>]) {label} [for] {duration}"
      - "[{common_label}] <timer> [for] {duration}|{duration} [{common_label}] <timer>|(put|stick) <a_timer> <timer> on for {duration}"
      - "(time|count down) {duration}|put {duration} on (a|the) <timer>"
    timer: start_timer
    reply: Started {things}, with {left} to go.
  - say:
      - "remind me in {duration} (to|about) {text}|remind me (to|about) {text} in {duration}|in {duration} remind me (to|about) {text}"
      - "set a reminder ((for|in) {duration} (to|about) {text}|(to|about) {text} in {duration})"
    timer: start_timer
    is_reminder: true
    reply: I will remind you in {duration}.
  - say: ["<cancel> <the_timer>|turn <the_timer> off"]
    timer: cancel_timer
    reply: Cancelled {things}.
  - say: ["<cancel> [<the>] reminder [(to|about) {text}]"]
    timer: cancel_timer
    is_reminder: true
    reply: Cancelled {things}.
  - say: ["<cancel> ((all [of] [<the>]|both [<the>]|<the>) [running] timers|every timer)"]
    timer: cancel_all_timers
    reply: Cancelled {things}.
  - say: ["<cancel> (all [of] [<the>]|<the>) reminders"]
    timer: cancel_all_timers
    is_reminder: true
    reply: Cancelled {things}.
  - say: ["(pause|hold|freeze) <the_timer>|put <the_timer> on (hold|pause)"]
    timer: pause_timer
    reply: Paused {things}, with {left} left.
  - say: ["(resume|continue|carry on with) <the_timer>"]
    timer: resume_timer
    reply: Resumed {things}, with {left} left.
  - say:
      - "(add|put) [another|an] {duration} (to|on|onto) <the_timer>|(extend|increase) <the_timer> by [another] {duration}"
      - "give <the_timer> [another|an] {duration}|another {duration} on <the_timer>"
    timer: extend_timer
    reply: "{things} now has {left} left."
  - say: ["(take|remove|knock|subtract|cut|shave) {duration} (off [of]|from) <the_timer>|(shorten|reduce|decrease) <the_timer> by {duration}"]
    timer: shorten_timer
    reply: "{things} now has {left} left."
  - say:
      - "<tell> how (long|much (time|longer)|many minutes) [is|'s|are|is there|do (i|we) have|have (i|we) got] [left|remaining|to go] (on|for) <the_timer>"
      - "<tell> how (long|much time) (is|do (i|we) have|have (i|we) got) (left|remaining)|how long until <the_timer> (goes off|is done|rings)|how (long|much time) [is] left (on|for) <the> {label}"
      - "how (long|much (time|longer)) (has|does) <the_timer> (got|have) [left|to go]|what is left on <the_timer>"
      - "[what is the] time (left|remaining) on <the_timer>|(check [on]|how is) <the_timer> [doing]|<the_timer> status"
      - "(what|which) timers (are (running|set|there)|do (i|we) have [running])|(list|check) [<the>] timers"
      - "(are there|do (i|we) have) any timers [running|set|going]|is <the_timer> [still] (running|going)"
    timer: list_timers
  - say: ["what reminders (are (set|there)|do (i|we) have)|list [<the>] reminders|do (i|we) have any reminders"]
    timer: list_timers
    is_reminder: true

  # Replies that need nothing
  - say: ["[no] (never mind [that]|forget (it|about it))"]
    reply: Okay.
  - say: ["<tell> (what time is it|what time it is|what the time is)|<ask> time|(do you have|have you got) the time"]
    clock: It is %H:%M.
  - say: ["<tell> (what|which) (day|date) (is it|it is|is) [today]|<ask> [today 's] (date|day) [today]|what day of the week is it [today]"]
    clock: It is %A, %-d %B %Y.

  # Questions. Where several fit, the first is taken.
  - say:
      - "(is|are) <target> on or off"
      - "(is|are) <target> <still> {on_off} [<where>] <moment>|(did|have) (i|we|someone|anyone) (leave|left) <target> {on_off} [<where>]"
      - "<whether> <target> (is|are) <still> {on_off}"
      - "<tell> (((is|are) [there]|did (i|we) leave) any [of the] {any}|any {any}|(which|what) [of the] {which}|how many [of the] {count}) [{place}] {kind} [<where>]
         [is|are|did (i|we) leave] <still> {on_off} [<where>|in <house>] <moment>"
    read: {light: state, switch: state, fan: state, input_boolean: state, humidifier: state, media_player: state,
           climate: state}
    states: {playing: on, paused: on, idle: on, buffering: on, standby: off, heat: on, cool: on, heat_cool: on, auto: on,
             dry: on, fan_only: on}
    plural_is_all: true
    prefers_room: true
  - say:
      - "(is|are) <target> open or (closed|shut)"
      - "(is|are) <target> <still> {open_closed} [<where>] <moment>|(did|have) (i|we|someone|anyone) (leave|left) <target> {open_closed}"
      - "<whether> <target> (is|are) <still> {open_closed}"
      - "<tell> (((is|are) [there]|did (i|we) leave) any [of the] {any}|any {any}|(which|what) [of the] {which}|how many [of the] {count}) [{place}] {kind} [<where>]
         [is|are] <still> {open_closed} [<where>|in <house>] <moment>"
    read: {cover: state, valve: state, binary_sensor.door: state, binary_sensor.window: state,
           binary_sensor.garage_door: state, binary_sensor.opening: state}
    states: {on: open, off: closed}
    plural_is_all: true
  - say: ["(is|are) <target> <still> {up_down} [<where>]"]
    read: {cover: state}
    plural_is_all: true
    prefers_room: true
  - say:
      - "(is|are) <target> <still> {locked} [<where>] <moment>|(did|have) (i|we) (leave|left) <target> {locked}|did (i|we) lock <target>"
      - "<whether> <target> (is|are) <still> {locked}|is (everything {all}|<house> {all}|anything {any}) {locked} [up]"
      - "<tell> ((is|are) [there] any [of the] {any}|any {any}|(which|what) [of the] {which}|how many [of the] {count}) [{place}] {kind} [<where>]
         [is|are] <still> {locked} [<where>] <moment>"
    read: {lock: state}
    states: {open: unlocked}
    implied: place
    plural_is_all: true
  - say:
      - "<tell> what (is|temperature is) <target> set (to|at|on)|<ask> target temperature (of|on|for) <target>"
      - "<tell> what <target> is set (to|at)|what is <target> (on|at)"
    read: {climate: temperature, fan: percentage}
  - say:
      - "<ask> [{place}] ({name} [{kind}]|{kind}) [level|reading|usage|consumption|percentage] [like|at] [<where>] <moment>"
      - "<ask> {kind} [level|reading|usage|consumption|percentage] [like] [of|on|for|in|at] [<the>] {name} <moment>"
      - "<ask> {name} 's {kind} [level] [at]|how is [<the>] ({name} [{kind}]|{kind}) [<where>] [doing|looking]"
      - "what does <named> [sensor] (say|read|show)|<tell> what <named> [level] is [<where>]|{bare} ({place}|{name}) {kind} [level]|{bare} {kind} <where>"
      - "<tell> how much {kind} (is|does|has|are) [left (in|on)] [<the>] {name} [using|drawing|pulling|use|have|got|used] [left] <moment>"
      - "<tell> how much {kind} (are we|am i|is <house>) using <moment>|how much {kind} is [there] <where>"
    read: {sensor: state}
  - say:
      - "<tell> how (warm|hot|cold|cool|chilly) (is (<named>|[<the>] {place})|(is it|it is) [<where>|[in <the>] {name}]) <moment>"
      - "<tell> what temperature is (<named>|[<the>] {place}|it [<where>|{name}]) <moment>"
    read: {sensor.temperature: state}
    implied: place
  - say:
      - "<tell> how (warm|hot|cold|cool|chilly) (is [<the>] {place}|(is it|it is) [<where>]) <moment>"
      - "<ask> ({place} (temperature|temp)|(temperature|temp) [like] [<where>|(of|on|at) <named>]) <moment>"
      - "<tell> what temperature is ([<the>] {place}|it [<where>])|{place} temperature|temperature <where>"
    read: {climate: current_temperature}
    implied: place
  - say: ["<tell> how (humid|damp) (is (<named>|[<the>] {place})|(is it|it is) [<where>|{name}]) <moment>"]
    read: {sensor.humidity: state}
    implied: place
  - say:
      - "(is there|has there been|are there) [any|a] {kind} {all} [detected] [<where>] <moment>|any {kind} {all} [<where>]"
      - "is <named> (detected|detecting anything|triggered|going off) [<where>]"
    read: {binary_sensor.motion: state, binary_sensor.occupancy: state, binary_sensor.moisture: state, binary_sensor.smoke: state}
    states: {on: detecting something, off: clear}
  - say: ["is (there anyone|anyone|someone) <where>"]
    read: {binary_sensor.motion: state, binary_sensor.occupancy: state, binary_sensor.presence: state}
    states: {on: detecting someone, off: clear}
    implied: place
  - say:
      - "<tell> (who {which} is|is (anyone|someone) {any}|anyone {any}|is everyone {all}|how many people {count} are) <still> {home_away} <moment>"
      - "is {name} <still> {home_away} [yet] <moment>|<whether> {name} is {home_away}"
      - "<tell> where (is {name}|{name} is|is everyone {all}) [at] <moment>"
    read: {person: state}
    states: {home: home, not_home: away}
    other_state: at {state}
    implied: place
  - say: ["(<ask>|how is the) weather [like|doing] [outside|out there] <moment>|what is it like (outside|out there)|weather|is it (raining|sunny|snowing) [outside|out]"]
    read: {weather: state}
    states: {partlycloudy: partly cloudy, clear-night: clear, lightning: stormy, lightning-rainy: stormy, fog: foggy,
             hail: hailing, snowy-rainy: sleeting, windy-variant: windy}
    details: [temperature]
    implied: one
    reply: It is {value}.
  - say: ["<tell> how (warm|hot|cold) is it outside|<ask> (temperature outside|outside temperature)"]
    read: {weather: temperature}
    implied: one
    is_fallback: true
    reply: It is {value}.
  - say: ["<tell> how bright (is|are) <target>|<ask> (brightness (of|on) <target>|<target> brightness)"]
    read: {light: brightness_pct}
  - say: ["<tell> how (far open|open) (is|are) <target>|<ask> (position of <target>|<target> position)"]
    read: {cover: current_position, valve: current_position}
  - say: ["<ask> <volume> [at]|how loud is <target>"]
    read: {media_player: volume_level}
    implied: one
    prefer: playing
    prefers_room: true
  - say: ["what (is|song is) playing <via>|what is <target> playing"]
    read: {media_player: media_title}
    implied: one
    prefer: playing
    reply: "{things}: {value}."
  - say:
      - "<ask> ((state|status) of <target>|<target> (state|status))|what is <target> (doing|up to)"
      - "is <target> <still> (playing|paused|docked|cleaning|charging|running)"
    read: {light: state, switch: state, fan: state, cover: state, valve: state, lock: state, climate: state,
           media_player: state, vacuum: state, lawn_mower: state, sensor: state, binary_sensor: state,
           input_boolean: state, humidifier: state}
