cmake_minimum_required(VERSION 3.21)
project(fabperf VERSION 0.1.0 DESCRIPTION "Bandwidth and latency benchmarks for RDMA fabrics" LANGUAGES CXX)

option(FABPERF_TESTS "Build the tests and micro-benchmarks" OFF)
option(FABPERF_WERROR "Treat compiler warnings as errors" OFF)
set(FABPERF_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined")

include(GNUInstallDirs)
include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Backends.cmake)

add_subdirectory(common)
add_subdirectory(transports)
add_subdirectory(results)
add_subdirectory(bench)
add_subdirectory(tools)

if(FABPERF_TESTS)
  enable_language(C)
  enable_testing()
  add_subdirectory(bench/micro)
  add_subdirectory(tests)
endif()
