# A car with no buses: a driver sends its state through a ring. drive.py plays both the driver and the policy.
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

run: {metrics: "127.0.0.1:9464"}
triage: {hold: 10s}                 # no url, so only the local rules advise
