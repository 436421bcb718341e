# Three agents. The children's tablet reaches only the tutor, and only the owner reaches the boiler.
access: roles

resolvers:
  room: {scope: shared, default: the house}
  school_year: {scope: agent}
  heating: {scope: agent, entity: climate.heatpump, default: unknown}

agents:
  butler:
    description: Everyday help for the adults, and anything that is not homework or heating.
    prompts: {system: prompts/butler.md}
    protected: true
    roles: [adult]
    tools: [get_states, calculator]
    services: [light.*, cover.*]
  tutor:
    description: Homework.
    prompts: {system: prompts/tutor.md}
    resolvers: [school_year]
    tools: [get_states, calculator, timetable]
    services: [light.turn_on, light.turn_off]
  boiler:
    description: The heating and the hot water.
    prompts: {system: prompts/boiler.md}
    protected: true
    resolvers: [heating]
    tools: [get_states]
    services: [climate.*]

plugins: {import_roots: ["."]}
