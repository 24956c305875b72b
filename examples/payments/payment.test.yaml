tests:
  - name: an order of two pages is booked as one invoice
    input: &paid
      type: payment_intent.succeeded
      data: {object: {id: pi_1, metadata: {order: A-17}}}
    maps:
      tax-codes: {standard: V19}
    replies:
      - step: page
        headers: {Link: '</orders/A-17/lines?page=2>; rel="next"'}
        body: {items: [{text: Pump, net: "80.00", tax_code: standard}]}
      - step: page
        body: {items: [{text: Hose, net: "9.50", tax_code: standard}]}
      - {step: book, status: 201, body: {number: INV-1}}
    expect:
      output: {invoice: INV-1}
      calls:
        - {path: /orders/A-17/lines, headers: {Authorization: Bearer test-token}}
        - {path: /orders/A-17/lines, query: {page: 2}}
        - method: POST
          json:
            payment: pi_1
            net: "89.50"
            lines:
              - {text: Pump, net: "80.00", tax: V19}
              - {text: Hose, net: "9.50", tax: V19}
  - name: a new tax code stops it before anything is booked
    input: *paid
    replies:
      - step: page
        body: {items: [{text: Seeds, net: "2.00", tax_code: reduced}]}
    expect:
      error: unmapped
      steps:
        book: {status: skipped}
  - name: other events are ignored
    input: {type: charge.refunded}
    expect:
      output: {ignored: charge.refunded}
