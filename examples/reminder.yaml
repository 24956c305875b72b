description: Waits, then answers. Kill the daemon meanwhile and the deadline holds
on:
  webhook: {}
steps:
  - id: asked
    set: {asked_at: "{{ now() }}"}
  - id: pause
    wait: "{{ input.after | default('2s') }}"
  - return: {asked_at: "{{ vars.asked_at }}", answered_at: "{{ now() }}"}
