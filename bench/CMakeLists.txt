file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/bench/micro/[^/]*$")
add_library(fabperf_bench STATIC ${sources})
target_link_libraries(fabperf_bench PUBLIC fabperf_transports fabperf_results)

fabperf_write_backend_list("${CMAKE_CURRENT_BINARY_DIR}/registered_backends.h")
target_include_directories(fabperf_bench PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
# The loops are compiled here. On their own, their inlining does not compete with set-up code for the compiler's budget.
set(timed worker/backends.cpp loops/features/pattern.cpp loops/features/verifier.cpp)
set_source_files_properties(${timed} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
fabperf_untimed(fabperf_bench)
fabperf_group_by_folder(fabperf_bench)

# The named plans are built in, so that the program alone is enough, and installed, as examples to copy.
file(GLOB plans CONFIGURE_DEPENDS suite/plans/*.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${plans})
set(entries "")
foreach(plan IN LISTS plans)
  get_filename_component(name "${plan}" NAME_WE)
  file(READ "${plan}" text)
  string(APPEND entries "{\"${name}\", R\"plan(${text})plan\"},\n")
endforeach()
file(CONFIGURE OUTPUT "${CMAKE_CURRENT_BINARY_DIR}/named_plans.inc" CONTENT "${entries}" @ONLY)
install(FILES ${plans} DESTINATION "${CMAKE_INSTALL_DATADIR}/fabperf/plans")
