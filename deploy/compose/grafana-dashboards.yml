apiVersion: 1
providers:
  - name: prmonitor
    type: file
    options:
      path: /etc/grafana/dashboards
