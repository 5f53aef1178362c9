find_package(GTest REQUIRED)
find_library(GMOCK_LIBRARY gmock REQUIRED)
# The distribution's own Python, which is the one that has its pytest and jsonschema.
find_program(FABPERF_PYTHON python3 HINTS /usr/bin REQUIRED)

add_library(fabperf_test_support OBJECT support/allocations.cpp)
target_link_libraries(fabperf_test_support PUBLIC fabperf_bench ${GMOCK_LIBRARY} GTest::gtest)

foreach(suite unit loops contract)
  file(GLOB sources CONFIGURE_DEPENDS ${suite}/*.cpp)
  add_executable(${suite}_tests ${sources})
  target_link_libraries(${suite}_tests PRIVATE fabperf_test_support)
  add_test(NAME ${suite} COMMAND ${suite}_tests --gtest_brief=1)
endforeach()
target_link_libraries(unit_tests PRIVATE GTest::gtest_main)
target_link_libraries(loops_tests PRIVATE GTest::gtest_main)
# These spend their time compiling, not running.
target_compile_options(unit_tests PRIVATE -O0)
target_compile_options(contract_tests PRIVATE -O0)
target_compile_options(loops_tests PRIVATE -O1)

add_library(faults MODULE e2e/faults.cpp)
set_target_properties(faults PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}" COMPILE_OPTIONS "" LINK_OPTIONS "")
target_link_libraries(faults PRIVATE ${CMAKE_DL_LIBS})

set(pytest env "FABPERF_BUILD=${PROJECT_BINARY_DIR}" "FABPERF_SANITIZE=${FABPERF_SANITIZE}" "${FABPERF_PYTHON}" -B -m pytest)
set(guest "${CMAKE_CURRENT_SOURCE_DIR}/lab/guest")

add_test(NAME e2e COMMAND ${pytest} e2e)
add_test(NAME lab_contract COMMAND "${guest}" env "FABPERF_CONTRACT=verbs rdmacm libfabric/verbs/msg libfabric/verbs/rdm"
                                   $<TARGET_FILE:contract_tests> --gtest_brief=1)
add_test(NAME lab_one_host COMMAND "${guest}" ${pytest} lab/test_one_host.py)
add_test(NAME lab_two_hosts COMMAND lab/two-guests $<TARGET_FILE:fabperf> ${pytest} lab/test_two_hosts.py)
set_tests_properties(lab_contract lab_one_host lab_two_hosts PROPERTIES LABELS lab SKIP_RETURN_CODE 77)

# Polling threads need the cores to themselves.
get_property(all_tests DIRECTORY PROPERTY TESTS)
set_tests_properties(${all_tests} PROPERTIES WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}" RUN_SERIAL ON TIMEOUT 900)
