tests:
  - name: soil that stays dry is watered once
    input: {moisture: 12}
    trigger: {kind: event, device: bed-1}
    later:
      - {at: 10s, input: {moisture: 11}}
    expect:
      output: dry
      messages:
        - {command: pump, device: bed-1, data: {seconds: 20}}
  - name: rain within 30 seconds calls it off
    input: {moisture: 12}
    trigger: {kind: event, device: bed-1}
    later:
      - {at: 29s, input: {moisture: 55}}
    expect:
      messages: []
