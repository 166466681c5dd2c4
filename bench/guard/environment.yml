channels: [conda-forge, nodefaults]
dependencies:
  - libpinocchio=3.9
  - orocos-kdl=1.5
  - python=3.14
