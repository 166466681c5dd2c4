# A car that reports its motion on CAN FD and its odometry over SOME/IP, and is driven over CAN FD.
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

buses:
  # clock: /dev/ptp0
  sources:
    chassis: {can: vcan0, dbc: vehicle.dbc}
    ethernet: {udp: "127.0.0.1:30501"}
  messages:
    MOTION:                         # 0x1A0 in the DBC
      source: chassis
      deadline: 25ms
      e2e: {profile: 5, data_id: 0x01A0}
      time: TIME
    odometry:
      source: ethernet
      service: 0x1001
      method: 0x8001
      deadline: 25ms
      e2e: {profile: 4, data_id: 0x10018001}
      time: time
      clock: own
      layout:
        time: {at: 12, type: u64, scale: 1e-9}
        speed: {at: 20, type: f32}

watchdog:
  interval: 50ms
  skew: 1ms
  memory: 512MiB
  ranges:
    MOTION.STEERING: [-0.55, 0.55]
  agree:
    - {signals: [MOTION.SPEED, odometry.speed], within: 0.5}

run:
  state: {speed: MOTION.SPEED, steering: MOTION.STEERING}
  send:
    source: chassis
    message: DRIVE
    signals: {speed: SPEED, steering: STEERING}
    verdict: VERDICT
    brakes: BRAKES
    e2e: {profile: 5, data_id: 0x01B0}
  metrics: 127.0.0.1:9464
