find_package(yaml-cpp REQUIRED)
# yaml-cpp 0.7 names its target without the namespace.
linegate_module(files STANDARD 20 PRIVATE $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)
