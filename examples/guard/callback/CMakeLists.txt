# A project of its own, on an installed Linegate: cmake -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(guard_callback LANGUAGES CXX)

find_package(linegate 0.2 REQUIRED COMPONENTS guard)
find_package(Threads REQUIRED)

add_executable(guard_callback callback.cpp)
target_compile_features(guard_callback PRIVATE cxx_std_17)
target_link_libraries(guard_callback PRIVATE linegate::guard Threads::Threads)
