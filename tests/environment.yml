# Added to the environment by `./run test`.
channels: [conda-forge, nodefaults]
dependencies:
  - gtest=1.17
  - gmock=1.17
  - clang-tools=22.1.0
  - clang-22=22.1.0                 # clang-tidy needs its headers
  - shellcheck
  - biome=2.4.10                    # for the dashboard's scripts and styles
  - nanobind
  - cuda-nvml-dev                   # the header that the driver's stand-in is compiled against
  - patchelf                        # for tools/package.py
