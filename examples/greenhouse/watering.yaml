# A bed collects its command with: curl 127.0.0.1:8470/devices/bed-1/commands
description: Starts a bed's pump once its soil has stayed dry for 30 seconds
on:
  event: soil-measured
  timer: "dry-*"
key: trigger.device  # events and timers keep their sender's device, so each bed's runs take turns
steps:
  - if: trigger.kind == 'timer'
    then:
      - command: {name: pump, data: {seconds: 20}, ttl: 2m}
      - return: watered

  - if: input.moisture >= 30
    then:
      - timer: {name: "dry-{{ trigger.device }}", cancel: true}
      - memory: {delete: "dry-{{ trigger.device }}"}
      - return: moist

  # Setting a timer again moves it, so only the first dry reading sets it.
  # The mark expires, so a bed that stays dry is watered again.
  - id: already_dry
    memory: {get: "dry-{{ trigger.device }}", default: false}
  - if: not steps.already_dry
    then:
      - memory: {set: "dry-{{ trigger.device }}", value: true, ttl: 15m}
      - timer: {name: "dry-{{ trigger.device }}", after: 30s}
  - return: dry
