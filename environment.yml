# What building and serving need. Tools for tests and benchmarks are in tests/ and bench/.
channels: [conda-forge, nodefaults]
dependencies:
  - gxx=15                          # CUDA 13 refuses a newer GCC
  - sysroot_linux-64=2.34
  - cmake=4.4
  - ninja
  - ccache
  - mold
  - pkg-config
  - libboost-headers=1.91
  - openssl=3.6
  - simdjson=4.6
  - nlohmann_json
  - cpp-expected
  - yaml-cpp
  - cli11
  - spdlog=1.17
  - fmt=12.1
  - libsqlite
  - libcurl
  - libutf8proc
  - libhwy
  - eigen
  - urdfdom
  - onnxruntime-cpp=1.24.2=*cpu*
  - llama.cpp=*=cpu*
  - python=3.13
  - numpy
  - pip
