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
      - return: moist

  - timer: {name: "dry-{{ trigger.device }}", after: 30s, keep: true}  # only the first dry reading sets it
  - return: dry
