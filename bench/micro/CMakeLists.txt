find_package(benchmark REQUIRED)
add_executable(micro_benchmarks micro.cpp)
target_link_libraries(micro_benchmarks PRIVATE fabperf_bench benchmark::benchmark)
