file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(fabperf_results STATIC ${sources})
target_link_libraries(fabperf_results PUBLIC fabperf_common)
install(FILES result.schema.json DESTINATION "${CMAKE_INSTALL_DATADIR}/fabperf")
