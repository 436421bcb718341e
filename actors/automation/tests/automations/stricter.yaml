# Home Assistant takes these, but in CAESAR a part of each would be ignored or could never work.
- {alias: set_conversation_response, triggers: [], actions: {set_conversation_response: Done}}
- {alias: prompt, triggers: [], actions: {action: caesar.ask}}
- {alias: did you mean tools, triggers: [], actions: {action: caesar.ask, data: {prompt: Hello, tool: []}}}
- {alias: did you mean caesar.notify, triggers: [], actions: {action: caesar.notfy, data: {message: Hello}}}
- {alias: did you mean max_late, caesar: {maxlate: 5}, triggers: [], actions: []}
- {alias: count, triggers: [], actions: {repeat: {count: twice, sequence: []}}}
