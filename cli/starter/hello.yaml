# yaml-language-server: $schema=.schemas/flow.json
description: Greets whoever posts to /hooks/hello, and counts the visits
on:
  webhook: {}
steps:
  - id: visits
    memory: {add: visits}
  - return: "Hello, {{ input.name | default('world') }}. This is visit {{ steps.visits }}."
