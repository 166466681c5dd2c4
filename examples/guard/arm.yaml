urdf: arm.urdf
tip: tool
mode: position
period: 1ms
command_period: 33ms
limits:
  acceleration: 10
  jerk: 5000
