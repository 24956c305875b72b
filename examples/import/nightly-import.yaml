# Start it now with: fuseway trigger nightly-import --wait
description: Fetches the night's CSV of products, and uploads it in batches
on:
  schedule: {cron: "30 2 * * *", timezone: Europe/Berlin, overlap: skip}
steps:
  - id: export
    http:
      url: http://127.0.0.1:9000/exports/products.csv
      retry: {attempts: 5, delay: 1m}
  # If a batch fails, so does this run, and its Retry sends only the batches that failed.
  - id: uploads
    run_flow:
      flow: import-batch
      each: "{{ steps.export.body | fromcsv | batch(250) }}"
      wait: true
  - return: {imported: "{{ steps.uploads | sum }}"}
