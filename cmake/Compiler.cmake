# An unoptimised benchmark gives wrong figures without any sign, so it is never the default.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
# A library that was found outside the system's folders is still found once installed.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

# Most of the compile time goes on the JSON library's templates, so files are compiled in groups that pay for them once.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

include_directories("${PROJECT_SOURCE_DIR}")
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wsign-conversion -Wno-missing-field-initializers
                    $<$<COMPILE_LANGUAGE:CXX>:-Wnon-virtual-dtor>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12\\.")
  # GCC 12 sees an impossible overlap inside std::string's own concatenation.
  add_compile_options(-Wno-restrict)
endif()
if(FABPERF_WERROR)
  add_compile_options(-Werror)
endif()
if(FABPERF_SANITIZE)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=${FABPERF_SANITIZE}>" -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options("$<$<LINK_LANGUAGE:CXX>:-fsanitize=${FABPERF_SANITIZE}>")
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
endif()

# Makes a group of each folder of a target, or several of a large one, so that one edit recompiles little.
# Without it each target is one unit, which takes less CPU time for a build that is made only once.
option(FABPERF_GROUP_BY_FOLDER "Compile each folder on its own" ON)
function(fabperf_group_by_folder target)
  if(NOT FABPERF_GROUP_BY_FOLDER)
    return()
  endif()
  set(most_files 12)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    get_filename_component(folder "${source}" DIRECTORY)
    file(RELATIVE_PATH folder "${PROJECT_SOURCE_DIR}" "${folder}")
    string(MAKE_C_IDENTIFIER "${folder}" folder)
    math(EXPR part "(0${files_in_${folder}}) / ${most_files}")
    math(EXPR files_in_${folder} "0${files_in_${folder}} + 1")
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${folder}_${part})
  endforeach()
endfunction()

# Code that never runs while the clock does is optimised lightly, which halves the time to build it.
function(fabperf_untimed target)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
endfunction()
