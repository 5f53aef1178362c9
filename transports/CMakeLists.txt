file(GLOB sources CONFIGURE_DEPENDS *.cpp host/*.cpp)
add_library(fabperf_transports STATIC ${sources})
target_link_libraries(fabperf_transports PUBLIC fabperf_common)
target_compile_definitions(fabperf_transports PRIVATE
                           "FABPERF_BACKEND_NAMES=$<JOIN:$<TARGET_PROPERTY:BACKEND_NAMES>,$<COMMA>>")
# An object of its own, so that the test of the example backend can replace it.
set_source_files_properties(capabilities.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# The lanes are in headers, and are compiled with the loops.
fabperf_untimed(fabperf_transports)

fabperf_backend(verbs MODULES libibverbs>=1.14 PACKAGE "libibverbs-dev" LANES Lane ExtendedLane GeneralLane)
# rdmacm is built on the verbs folder.
if(NOT FABPERF_WITH_VERBS)
  set(FABPERF_WITH_RDMACM OFF)
endif()
fabperf_backend(rdmacm MODULES librdmacm libibverbs>=1.14 PACKAGE "librdmacm-dev")
fabperf_backend(libfabric MODULES libfabric>=1.11 PACKAGE "libfabric-dev" HEADERS_ONLY LANES Lane)

fabperf_group_by_folder(fabperf_transports)
