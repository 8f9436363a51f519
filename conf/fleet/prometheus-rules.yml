# SPDX-License-Identifier: BSD-3-Clause
# Alerts on the metrics of `metrics_listen` (docs/fleet.md). The scrape job's name must contain
# "sallyport".
groups:
  - name: sallyport
    rules:
      - alert: SallyportDown
        expr: up{job=~".*sallyport.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer. If it is down, its sandboxes have no network."

      - alert: SallyportNotScraped
        expr: absent(up{job=~".*sallyport.*"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No gateway is scraped, so no other alert of this group can fire.

      - alert: SallyportNotReady
        expr: sallyport_ready == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not ready. Its /v1/ready says why."

      - alert: SallyportWorkerDied
        expr: increase(sallyport_worker_restarts_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.role }} of {{ $labels.instance }} died, which may have spoilt samples."

      - alert: SallyportRecordsLost
        expr: increase(sallyport_losses_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} lost records, with the cause {{ $labels.cause }}."

      - alert: SallyportWebhooksWaiting
        expr: sallyport_webhooks_waiting > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has alerts that a webhook's receiver has not taken."

      - alert: SallyportContainmentAlarm
        expr: increase(sallyport_alarms_total{alarm=~"bypass|syscall"}[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "A sandbox of {{ $labels.instance }} raised {{ $labels.alarm }}: it may have a way round the gateway."

      # Every denial raises `denied`, which would fire all day.
      - alert: SallyportAlarm
        expr: increase(sallyport_alarms_total{alarm!~"denied|bypass|syscall"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A sandbox of {{ $labels.instance }} raised {{ $labels.alarm }}."

      - alert: SallyportQuarantine
        expr: sallyport_sandboxes{state="quarantined"} > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value }} in quarantine."
