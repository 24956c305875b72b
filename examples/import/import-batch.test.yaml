tests:
  - name: it waits as long as the partner asks
    input: [{sku: A}, {sku: B}]
    replies:
      - {step: upload, status: 429, headers: {Retry-After: 120}}
      - {step: upload, status: 202}
    expect:
      output: 2
      took: 2m
  - name: a batch that is turned down is not sent again
    input: [{sku: A}]
    replies:
      - {step: upload, status: 422, body: {errors: {sku: [is taken]}}}
    expect:
      error: {code: http_status, http_status: 422}
      calls: 1
