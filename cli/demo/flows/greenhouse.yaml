description: Stores each bed's soil moisture, and waters a dry one
root: true
on:
  device: {match: "bed-*"}
steps:
  - store: {values: {moisture: "{{ input.moisture }}"}}
  - if: input.moisture < 30
    then:
      - command: {name: pump, data: {seconds: 20}, ttl: 1m}
