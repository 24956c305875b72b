apiVersion: 1
providers:
  - name: fuseway
    folder: Fuseway
    type: file
    options:
      path: /var/lib/grafana/dashboards/fuseway
