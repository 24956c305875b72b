description: Books an invoice with a partner that is sometimes down
on:
  webhook: {}
steps:
  - id: book
    http:
      url: PARTNER_URL/invoices
      json: {net: 120}
      retry: {attempts: 3, delay: 100ms}
  - return: booked
