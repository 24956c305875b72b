description: Prices an order, and sets a large one aside for review
on:
  webhook: {}
steps:
  - id: price
    set: {total: "{{ input.qty * input.price }}"}
  - id: review
    try:
      - if: vars.total > 1000
        then:
          - fail: "{{ vars.total }} is too much to approve unseen"
  - return:
      total: "{{ vars.total }}"
      approved: "{{ not steps.review.failed }}"
