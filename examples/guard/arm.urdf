<?xml version="1.0"?>
<!-- A made-up six-axis arm of solid cylinders, for the examples and tests. It points straight up at zero. -->
<robot name="example_arm">
  <link name="base"/>

  <joint name="pan" type="revolute">
    <parent link="base"/>
    <child link="shoulder"/>
    <origin xyz="0 0 0.1"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" velocity="2.0" effort="80"/>
  </joint>
  <link name="shoulder">
    <inertial>
      <origin xyz="0 0 0.06"/>
      <mass value="3.0"/>
      <inertia ixx="0.00548" iyy="0.00548" izz="0.00375" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.06"/>
      <geometry><cylinder radius="0.05" length="0.12"/></geometry>
    </collision>
  </link>

  <joint name="lift" type="revolute">
    <parent link="shoulder"/>
    <child link="upper_arm"/>
    <origin xyz="0 0 0.12"/>
    <axis xyz="0 1 0"/>
    <limit lower="-1.9" upper="1.9" velocity="2.0" effort="80"/>
  </joint>
  <link name="upper_arm">
    <inertial>
      <origin xyz="0 0 0.175"/>
      <mass value="3.5"/>
      <inertia ixx="0.0371" iyy="0.0371" izz="0.0028" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.175"/>
      <geometry><cylinder radius="0.04" length="0.35"/></geometry>
    </collision>
  </link>

  <joint name="elbow" type="revolute">
    <parent link="upper_arm"/>
    <child link="forearm"/>
    <origin xyz="0 0 0.35"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2.6" upper="2.6" velocity="2.5" effort="40"/>
  </joint>
  <link name="forearm">
    <inertial>
      <origin xyz="0 0 0.075"/>
      <mass value="2.0"/>
      <inertia ixx="0.00436" iyy="0.00436" izz="0.00123" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.075"/>
      <geometry><cylinder radius="0.035" length="0.15"/></geometry>
    </collision>
  </link>

  <joint name="roll" type="revolute">
    <parent link="forearm"/>
    <child link="elbow_roll"/>
    <origin xyz="0 0 0.15"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" velocity="3.0" effort="15"/>
  </joint>
  <link name="elbow_roll">
    <inertial>
      <origin xyz="0 0 0.075"/>
      <mass value="0.9"/>
      <inertia ixx="0.00189" iyy="0.00189" izz="0.000405" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.075"/>
      <geometry><cylinder radius="0.03" length="0.15"/></geometry>
    </collision>
  </link>

  <joint name="pitch" type="revolute">
    <parent link="elbow_roll"/>
    <child link="wrist"/>
    <origin xyz="0 0 0.15"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2.0" upper="2.0" velocity="3.0" effort="12"/>
  </joint>
  <link name="wrist">
    <inertial>
      <origin xyz="0 0 0.04"/>
      <mass value="0.6"/>
      <inertia ixx="0.000438" iyy="0.000438" izz="0.000235" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.04"/>
      <geometry><cylinder radius="0.028" length="0.08"/></geometry>
    </collision>
  </link>

  <joint name="twist" type="revolute">
    <parent link="wrist"/>
    <child link="flange"/>
    <origin xyz="0 0 0.08"/>
    <axis xyz="0 0 1"/>
    <limit lower="-3.0" upper="3.0" velocity="4.0" effort="8"/>
  </joint>
  <link name="flange">
    <inertial>
      <origin xyz="0 0 0.03"/>
      <mass value="0.5"/>
      <inertia ixx="0.000303" iyy="0.000303" izz="0.000306" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.03"/>
      <geometry><cylinder radius="0.035" length="0.06"/></geometry>
    </collision>
  </link>

  <joint name="tool_mount" type="fixed">
    <parent link="flange"/>
    <child link="tool"/>
    <origin xyz="0 0 0.06"/>
  </joint>
  <link name="tool"/>
</robot>
