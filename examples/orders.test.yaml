tests:
  - name: a small order is approved
    input: {qty: 3, price: 20}
    expect:
      output: {total: 60, approved: true}
  - name: a large one is set aside
    input: {qty: 100, price: 20}
    expect:
      output: {total: 2000, approved: false}
  - name: an order with no price fails
    input: {qty: 3}
    expect:
      error: {code: missing_value, step: price}
