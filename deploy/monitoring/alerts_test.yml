# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  # All is well for twenty minutes, and then everything goes wrong.
  - interval: 1m
    input_series:
      - {series: 'up{job="linegate", instance="g"}', values: "1+0x20 0+0x20"}
      - {series: 'gen_ai_server_request_duration_seconds_count{backend="b"}', values: "0+90x41"}
      - {series: 'gen_ai_server_request_duration_seconds_count{backend="b", error_type="rate_limited"}', values: "0+90x41"}
      - {series: 'gen_ai_server_request_duration_seconds_count{backend="b", error_type="backend_failed"}', values: "0+1x20 40+20x20"}
      - {series: 'linegate_replica_up{backend="b", replica="r"}', values: "1+0x20 0+0x20"}
      - {series: 'linegate_backend_drained{backend="b"}', values: "0+0x41"}
      - {series: 'linegate_backend_drained{backend="retired"}', values: "1+0x41"}
      - {series: 'linegate_store_cut_off{instance="g"}', values: "0+0x20 1+0x20"}
      - {series: 'linegate_node_up{node="n"}', values: "1+0x20 0+0x20"}
      - {series: 'linegate_engine_restarts_total{node="n", engine="e"}', values: "0+0x10 1+0x9 2+1x20"}
      - {series: 'linegate_backend_waiting{backend="b"}', values: "0+0x10 9 9 0+0x7 4+0x20"}
      - {series: 'gen_ai_server_time_to_first_token_seconds_bucket{backend="b", le="5"}', values: "0+10x20 200+0x20"}
      - {series: 'gen_ai_server_time_to_first_token_seconds_bucket{backend="b", le="10"}', values: "0+10x41"}
      - {series: 'gen_ai_server_time_to_first_token_seconds_bucket{backend="b", le="+Inf"}', values: "0+10x41"}
      - {series: 'linegate_spool_bytes{instance="g"}', values: "70+0x20 90+0x20"}
      - {series: 'linegate_spool_limit_bytes{instance="g"}', values: "100+0x41"}
      - {series: 'linegate_lockouts{instance="g"}', values: "1+0x20 2+0x20"}
      - {series: 'linegate_telemetry_dropped_total{instance="g", output="traces"}', values: "5+0x20 6+1x20"}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 20m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="LinegateDown"}', value: 1}
          - {labels: '{alertname="LinegateRequestsFail"}', value: 1}
          - {labels: '{alertname="LinegateBackendDown"}', value: 1}
          - {labels: '{alertname="LinegateReplicaEjected"}', value: 1}
          - {labels: '{alertname="LinegateCutOffFromDatabase"}', value: 1}
          - {labels: '{alertname="LinegateNodeLost"}', value: 1}
          - {labels: '{alertname="LinegateEngineRestarts"}', value: 1}
          - {labels: '{alertname="LinegateQueueStands"}', value: 1}
          - {labels: '{alertname="LinegateFirstTokenSlow"}', value: 1}
          - {labels: '{alertname="LinegateSpoolFilling"}', value: 1}
          - {labels: '{alertname="LinegateAgentLockedOut"}', value: 1}
          - {labels: '{alertname="LinegateTelemetryDropped"}', value: 1}
    alert_rule_test:
      - alertname: LinegateRequestsFail
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, backend: b}
            exp_annotations: {summary: "10% of requests to b fail."}
