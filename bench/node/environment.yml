channels: [conda-forge, nodefaults]
dependencies:
  - python=3.13
  - numpy
  - gguf>=0.17
