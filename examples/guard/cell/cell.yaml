# Two arms with grippers over a table. Naming obstacles turns the link checks on.
period: 1ms
command_period: 33ms
obstacles:
  table: {point: [0, 0, 0], normal: [0, 0, 1]}
  post: {min: [0.62, -0.05, 0], max: [0.72, 0.05, 0.5]}
groups:
  left:
    urdf: arm7.urdf
    tip: tool
    base_xyz: [0, 0.35, 0]
    mode: position
    rotor_inertia: 0.1
    limits: {acceleration: 10, jerk: 5000}
  left_grip:
    type: gripper
    limits: {position: [0, 0.04], velocity: 0.2}
  right:
    urdf: arm7.urdf
    tip: tool
    base_xyz: [0, -0.35, 0]
    mode: position
    rotor_inertia: 0.1
    limits: {acceleration: 10, jerk: 5000}
  right_grip:
    type: gripper
    limits: {position: [0, 0.04], velocity: 0.2}
