file(GLOB sources CONFIGURE_DEPENDS *.cpp control/*.cpp doctor/*.cpp loops/*.cpp stock/*.cpp worker/*.cpp)
add_library(fabperf_bench STATIC ${sources})
target_link_libraries(fabperf_bench PUBLIC fabperf_transports fabperf_results)

fabperf_write_backend_list("${CMAKE_CURRENT_BINARY_DIR}/registered_backends.h")
target_include_directories(fabperf_bench PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
# The loops are compiled here. On their own, their inlining does not compete with set-up code for the compiler's budget.
set_source_files_properties(backends.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
