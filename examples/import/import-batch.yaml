description: Uploads one batch of rows, at the pace that the partner allows
rate: 300/m
limits: {concurrent_runs: 2}
steps:
  - id: upload
    http:
      url: http://127.0.0.1:9000/products/bulk
      json: {rows: "{{ input }}"}
      retry: {attempts: 5, delay: 1s}  # a 429's Retry-After is honoured
  - return: "{{ input | length }}"
