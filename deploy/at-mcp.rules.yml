# Prometheus alert rules. Set AT_MCP_CONTROL_PORT=4401, and add to prometheus.yml:
#
#   rule_files: [at-mcp.rules.yml]
#   scrape_configs:
#     - job_name: at-mcp
#       static_configs: [{targets: ["127.0.0.1:4401"]}]

groups:
  - name: at-mcp
    rules:
      - alert: AtMcpDown
        expr: up{job="at-mcp"} == 0 or absent(up{job="at-mcp"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: at-mcp is not running, or cannot read its state.

      - alert: AtMcpAccountInTrouble
        expr: at_mcp_account_in_trouble == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.account }} cannot work, or its events are stuck. Run at-mcp status."

      - alert: AtMcpRepeatedLogins
        expr: increase(at_mcp_logins_total[1h]) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.account }} keeps logging in, and its host allows few logins a day."

      - alert: AtMcpQuotaSpent
        expr: at_mcp_write_quota_used >= at_mcp_write_quota_limit
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.account }} has spent its quota. See at-mcp activity for a loop."

      - alert: AtMcpStreamBehind
        expr: at_mcp_stream_lag_seconds > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Jetstream is more than five minutes behind.
