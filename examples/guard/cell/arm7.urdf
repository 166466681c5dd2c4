<?xml version="1.0"?>
<!-- A made-up seven-axis arm with a parallel gripper. It points straight up at zero. -->
<robot name="example_arm7">
  <link name="base">
    <inertial>
      <origin xyz="0 0 0.05"/>
      <mass value="4"/>
      <inertia ixx="0.00823" iyy="0.00823" izz="0.0098" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.05"/>
      <geometry><cylinder radius="0.07" length="0.1"/></geometry>
    </collision>
  </link>

  <joint name="pan" type="revolute">
    <parent link="base"/>
    <child link="shoulder"/>
    <origin xyz="0 0 0.1"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" velocity="2.0" effort="85"/>
  </joint>
  <link name="shoulder">
    <inertial>
      <origin xyz="0 0 0.08"/>
      <mass value="2.5"/>
      <inertia ixx="0.00722" iyy="0.00722" izz="0.00378" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.08"/>
      <geometry><cylinder radius="0.055" length="0.16"/></geometry>
    </collision>
  </link>

  <joint name="lift" type="revolute">
    <parent link="shoulder"/>
    <child link="upper_arm"/>
    <origin xyz="0 0 0.16"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2.0" upper="2.0" velocity="2.0" effort="85"/>
  </joint>
  <link name="upper_arm">
    <inertial>
      <origin xyz="0 0 0.1"/>
      <mass value="2.2"/>
      <inertia ixx="0.00871" iyy="0.00871" izz="0.00275" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.1"/>
      <geometry><cylinder radius="0.05" length="0.2"/></geometry>
    </collision>
  </link>

  <joint name="swivel" type="revolute">
    <parent link="upper_arm"/>
    <child link="elbow_mount"/>
    <origin xyz="0 0 0.2"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" velocity="2.2" effort="60"/>
  </joint>
  <link name="elbow_mount">
    <inertial>
      <origin xyz="0 0 0.09"/>
      <mass value="1.6"/>
      <inertia ixx="0.00513" iyy="0.00513" izz="0.00162" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.09"/>
      <geometry><cylinder radius="0.045" length="0.18"/></geometry>
    </collision>
  </link>

  <joint name="elbow" type="revolute">
    <parent link="elbow_mount"/>
    <child link="forearm"/>
    <origin xyz="0 0 0.18"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2.7" upper="2.7" velocity="2.2" effort="50"/>
  </joint>
  <link name="forearm">
    <inertial>
      <origin xyz="0 0 0.09"/>
      <mass value="1.2"/>
      <inertia ixx="0.00372" iyy="0.00372" izz="0.00096" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.09"/>
      <geometry><cylinder radius="0.04" length="0.18"/></geometry>
    </collision>
  </link>

  <joint name="roll" type="revolute">
    <parent link="forearm"/>
    <child link="wrist_mount"/>
    <origin xyz="0 0 0.18"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" velocity="2.6" effort="20"/>
  </joint>
  <link name="wrist_mount">
    <inertial>
      <origin xyz="0 0 0.08"/>
      <mass value="0.8"/>
      <inertia ixx="0.00195" iyy="0.00195" izz="0.00049" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.08"/>
      <geometry><cylinder radius="0.035" length="0.16"/></geometry>
    </collision>
  </link>

  <joint name="pitch" type="revolute">
    <parent link="wrist_mount"/>
    <child link="wrist"/>
    <origin xyz="0 0 0.16"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2.0" upper="2.0" velocity="2.6" effort="15"/>
  </joint>
  <link name="wrist">
    <inertial>
      <origin xyz="0 0 0.04"/>
      <mass value="0.5"/>
      <inertia ixx="0.000379" iyy="0.000379" izz="0.000225" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.04"/>
      <geometry><cylinder radius="0.03" length="0.08"/></geometry>
    </collision>
  </link>

  <joint name="twist" type="revolute">
    <parent link="wrist"/>
    <child link="hand"/>
    <origin xyz="0 0 0.08"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" velocity="3.0" effort="10"/>
  </joint>
  <link name="hand">
    <inertial>
      <origin xyz="0 0 0.02"/>
      <mass value="0.5"/>
      <inertia ixx="0.000571" iyy="0.000133" izz="0.000571" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.02"/>
      <geometry><box size="0.04 0.11 0.04"/></geometry>
    </collision>
  </link>

  <joint name="finger_a" type="prismatic">
    <parent link="hand"/>
    <child link="finger_a"/>
    <origin xyz="0 0 0.04"/>
    <axis xyz="0 1 0"/>
    <limit lower="0" upper="0.04" velocity="0.2" effort="40"/>
  </joint>
  <link name="finger_a">
    <inertial>
      <origin xyz="0 0 0.035"/>
      <mass value="0.04"/>
      <inertia ixx="1.67e-05" iyy="1.72e-05" izz="1.19e-06" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0.005 0.035"/>
      <geometry><box size="0.016 0.01 0.07"/></geometry>
    </collision>
  </link>

  <joint name="finger_b" type="prismatic">
    <parent link="hand"/>
    <child link="finger_b"/>
    <origin xyz="0 0 0.04"/>
    <axis xyz="0 -1 0"/>
    <limit lower="0" upper="0.04" velocity="0.2" effort="40"/>
    <mimic joint="finger_a"/>
  </joint>
  <link name="finger_b">
    <inertial>
      <origin xyz="0 0 0.035"/>
      <mass value="0.04"/>
      <inertia ixx="1.67e-05" iyy="1.72e-05" izz="1.19e-06" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 -0.005 0.035"/>
      <geometry><box size="0.016 0.01 0.07"/></geometry>
    </collision>
  </link>

  <joint name="tool_mount" type="fixed">
    <parent link="hand"/>
    <child link="tool"/>
    <origin xyz="0 0 0.1"/>
  </joint>
  <link name="tool"/>
</robot>
