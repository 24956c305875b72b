description: Sends each order to a warehouse, and waits whenever that is down
on:
  webhook: {}
on_outage: wait
limits: {breaker_pause: 1s}
steps:
  - set: {total: "{{ input.qty * 20 }}"}
  - if: input.qty >= 10
    then:
      - set: {total: "{{ vars.total - 25 }}"}
  - id: pack
    http:
      url: PARTNER_URL/warehouse
      json: {qty: "{{ input.qty }}", total: "{{ vars.total }}"}
