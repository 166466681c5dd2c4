channels: [conda-forge, nodefaults]
dependencies:
  - example-robot-data=4.4          # The Panda's meshes
  - libcoal=3.0
  - libpinocchio=3.9
  - orocos-kdl=1.5
  - python=3.14
