tests:
  - name: a reading is stored and passed on
    input: {moisture: 41}
    trigger: {kind: device, device: bed-1}
    expect:
      messages:
        - {store: {moisture: 41}, device: bed-1}
        - {emit: soil-measured, data: {moisture: 41}}
      runs:
        - {flow: soil}
        - {flow: watering, output: moist}
  - name: a late one is only stored
    input: {moisture: 5}
    trigger: {kind: device, device: bed-1, late: true}
    expect:
      messages: [{store: {moisture: 5}}]
