# curl 127.0.0.1:8470/devices/bed-1/messages -d '{"moisture": 12}'
description: Stores every reading of every bed, and passes the fresh ones on
root: true
on:
  device: {match: "bed-*"}
steps:
  - store: {values: {moisture: "{{ input.moisture }}"}}
  - if: not trigger.late
    then:
      - emit: {event: soil-measured, data: {moisture: "{{ input.moisture }}"}}
