file(GLOB sources CONFIGURE_DEPENDS fabperf/*.cpp drop_ins/*.cpp)
add_executable(fabperf ${sources})
target_link_libraries(fabperf PRIVATE fabperf_bench CLI11::CLI11)
install(TARGETS fabperf)
