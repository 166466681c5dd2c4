# LeRobot's own environment, with conda-forge's PyTorch for the CPU. PyPI's brings gigabytes of CUDA.
channels: [conda-forge, nodefaults]
dependencies:
  - pytorch=*=cpu_generic*
  - torchvision=*=cpu*
