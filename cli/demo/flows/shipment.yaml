description: Charges a card, then books a slow courier
on:
  webhook: {}
steps:
  - id: charge
    http: {url: PARTNER_URL/charge, json: {amount: 40}}
  - id: courier
    http: {url: PARTNER_URL/courier, json: {parcel: "{{ run.id }}"}}
  - return: shipped
