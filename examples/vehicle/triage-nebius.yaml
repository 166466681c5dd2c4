# Triage by Nemotron on Nebius Token Factory.
chassis: {wheelbase: 2.7}
period: 10ms
limits:
  speed: 20
  reverse_speed: 3
  acceleration: 2
  deceleration: 6
  steering_angle: 0.5
  steering_rate: 0.4
  lateral_acceleration: 3

triage:
  url: https://api.tokenfactory.nebius.com/v1
  key: "${NEBIUS_API_KEY}"
  model: nvidia/nemotron-3-super-120b-a12b
  timeout: 60s
  extra: '{"max_tokens": 4096}'     # with a small cap, Nemotron may spend it all on reasoning
