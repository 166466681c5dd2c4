period: 1ms
command_period: 33ms
keep_out: {point: [0, 0, 0.02], normal: [0, 0, 1]}   # The table, in the world's frame.
groups:
  left:
    urdf: arm.urdf
    base_xyz: [0, 0.45, 0]
    mode: position
    limits: {acceleration: 10, jerk: 5000, tracking_error: 0.2}
  left_grip:
    type: gripper
    limits: {position: [0, 0.04], velocity: 0.1}
  right:
    urdf: arm.urdf
    base_xyz: [0, -0.45, 0]
    mode: position
    limits: {acceleration: 10, jerk: 5000, tracking_error: 0.2}
  right_grip:
    type: gripper
    limits: {position: [0, 0.04]}
