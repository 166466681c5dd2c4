# Where `./run package` builds the wheel. It adds the Python that the wheel is for.
channels: [conda-forge, nodefaults]
dependencies:
  - gxx=12                          # a Python process has the system's C++ runtime, which may be this old
  - sysroot_linux-64=2.34
  - cmake
  - ninja
  - pkg-config
  - auditwheel
  - wheel
  - patchelf
  - cpp-expected
  - eigen
  - fmt=12.1
  - libcurl
  - libhwy
  - libutf8proc
  - nlohmann_json
  - openssl=3.6
  - simdjson=4.6
  - urdfdom
  - yaml-cpp
