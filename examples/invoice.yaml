description: Works out each line's tax with a Python function
on:
  webhook: {}
steps:
  - id: lines
    for: "{{ input.lines | default([{'net': '19.99'}, {'net': '5.00'}]) }}"
    as: line
    do:
      - python:
          call: billing:add_tax
          args: {net: "{{ line.net }}", rate: "0.19"}
  - return:
      lines: "{{ steps.lines }}"
      gross: "{{ steps.lines | map(attribute='gross') | map('decimal') | sum }}"
