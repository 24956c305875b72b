description: Asks for a delivery price, and falls back on a flat one
on:
  webhook: {}
steps:
  - id: quote
    try:
      - http: PARTNER_URL/quote
  - if: steps.quote.failed
    then:
      - return: {delivery: 5, because: "{{ steps.quote.error.code }}"}
  - return: {delivery: "{{ steps.quote.output.body.price }}"}
