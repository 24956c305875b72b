# yaml-language-server: $schema=.schemas/test.json
tests:
  - name: it greets by name and counts on
    input: {name: reader}
    memory: {visits: 2}
    expect:
      output: Hello, reader. This is visit 3.
