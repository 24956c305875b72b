global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - fuseway.rules.yml

# Without an Alertmanager, alerts show in Prometheus and reach nobody.
# alerting:
#   alertmanagers:
#     - static_configs:
#         - targets: ["localhost:9093"]

scrape_configs:
  - job_name: fuseway # the rules and the dashboard select this name
    # A scrape that does not come from loopback needs a token.
    # authorization:
    #   credentials_file: /etc/prometheus/fuseway.token
    static_configs:
      - targets: ["127.0.0.1:8470"]
