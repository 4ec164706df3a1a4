cmake_minimum_required(VERSION 3.22)
project(kheat VERSION 0.2.0 DESCRIPTION "An always-on profiler for Linux hosts" LANGUAGES C CXX)

option(BUILD_TESTING "Build the tests and their workloads" OFF)
option(KHEAT_WERROR "Treat compiler warnings as errors" OFF)
option(KHEAT_PORTABLE "On Debian 12, link programs that other distributions can run" OFF)
option(CMAKE_UNITY_BUILD "Compile each folder as a few large units: faster from scratch" ON)
set(KHEAT_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(GNUInstallDirs)

# For the programs that only kheatd runs.
set(KHEAT_LIBEXEC ${CMAKE_INSTALL_LIBEXECDIR}/kheat)

include(Arch)
include(Compiler)
include(Dependencies)
include(Layers)
include(Linking)
include(Bpf)

# Each folder links only folders that come before it.
add_subdirectory(common)
add_subdirectory(proto)
add_subdirectory(http)
add_subdirectory(bpf)
add_subdirectory(daemon)
add_subdirectory(client)
add_subdirectory(systemd)
if(KHEAT_PORTABLE)
  add_subdirectory(packaging)
endif()

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
