# Prometheus rules for Linegate. They take it that the gates are scraped as the job "linegate".
groups:
  - name: linegate
    rules:
      - alert: LinegateDown
        expr: up{job="linegate"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is down, or refuses the admin key."

      - alert: LinegateRequestsFail
        expr: |
          sum by (backend) (rate(gen_ai_server_request_duration_seconds_count{error_type=~"backend_(failed|error|timeout)|overloaded|reply_cut"}[5m]))
            / sum by (backend) (rate(gen_ai_server_request_duration_seconds_count[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: '{{ $value | humanizePercentage }} of requests to {{ or $labels.backend "the gate" }} fail.'

      - alert: LinegateBackendDown
        expr: max by (backend) (linegate_backend_drained) == 0 unless max by (backend) (linegate_replica_up) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.backend }} has no replica that works."

      - alert: LinegateReplicaEjected
        expr: min by (backend, replica) (linegate_replica_up) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Replica {{ $labels.replica }} of {{ $labels.backend }} is ejected."

      - alert: LinegateCutOffFromDatabase
        expr: linegate_store_cut_off == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach PostgreSQL, and serves only until its leases run out."

      - alert: LinegateNodeLost
        expr: max by (node) (linegate_node_up) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.node }} is connected to no gate."

      - alert: LinegateEngineRestarts
        expr: max by (node, engine) (increase(linegate_engine_restarts_total[15m])) > 2
        labels: {severity: warning}
        annotations:
          summary: "Engine {{ $labels.engine }} keeps failing on {{ $labels.node }}. The dashboard has its last error."

      - alert: LinegateQueueStands
        expr: sum by (backend) (min_over_time(linegate_backend_waiting[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The queue of {{ $labels.backend }} does not empty. Add a replica or slots."

      - alert: LinegateFirstTokenSlow
        expr: histogram_quantile(0.95, sum by (le, backend) (rate(gen_ai_server_time_to_first_token_seconds_bucket[5m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One stream in twenty from {{ $labels.backend }} waits over 5 s for its first token."

      - alert: LinegateSpoolFilling
        expr: linegate_spool_bytes / linegate_spool_limit_bytes > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The spool of {{ $labels.instance }} is {{ $value | humanizePercentage }} full."

      - alert: LinegateAgentLockedOut
        expr: linegate_lockouts > min_over_time(linegate_lockouts[30m])
        labels: {severity: info}
        annotations:
          summary: "An agent was locked out at {{ $labels.instance }}. The dashboard has the evidence."

      - alert: LinegateTelemetryDropped
        expr: rate(linegate_telemetry_dropped_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is dropping {{ $labels.output }}. Its own log says why."
