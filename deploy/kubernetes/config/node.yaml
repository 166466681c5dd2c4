listen: 0.0.0.0:8090
advertise: "${POD_IP}"
key: "${NODE_KEY}"
gates:                    # One for each replica in gates.yaml.
  - linegate-gate-0.linegate-gates:8082
  - linegate-gate-1.linegate-gates:8082
  - linegate-gate-2.linegate-gates:8082
threads: 2
pool: {ceiling: 16GiB}    # With the engine, inside the pod's memory limit.
timeouts: {drain: 280s}   # Inside the pod's grace period.
engines:
  chat:                   # It sees only the pod's MIG slice, so it needs no partition.
    line: B
    vllm: Qwen/Qwen3-8B
    context: 32768
    timeouts: {start: 30m}
