tests:
  - name: each line is taxed and rounded by itself
    input: {lines: [{net: "19.99"}, {net: "5.00"}]}
    replies:
      - {python: billing:add_tax, real: true, times: 2}
    expect:
      output:
        lines:
          - {net: "19.99", tax: "3.80", gross: "23.79"}
          - {net: "5.00", tax: "0.95", gross: "5.95"}
        gross: "29.74"
  - name: an amount that is no number names its field
    input: {lines: [{net: plenty}]}
    replies:
      - {python: billing:add_tax, real: true}
    expect:
      error: {code: bad_amount, fields: [{field: net, why: is not a number}]}
