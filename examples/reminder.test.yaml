tests:
  - name: it answers a day later
    now: 2030-03-01T09:00:00Z
    input: {after: 24h}
    expect:
      took: 24h
      output: {asked_at: "2030-03-01T09:00:00.000Z", answered_at: "2030-03-02T09:00:00.000Z"}
  - name: an hour before that it is still waiting
    input: {after: 24h}
    for: 23h
    expect: {status: waiting}
