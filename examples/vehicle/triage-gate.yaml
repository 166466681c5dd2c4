# Triage through a Linegate gate, which answers a recurring incident from Line A.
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
  url: http://127.0.0.1:8080/v1
  key: "${LINEGATE_KEY}"
  model: auto
  stamp: true
