cmake_minimum_required(VERSION 3.21)
project(pkdb LANGUAGES CXX)

option(PKDB_IN_PLACE "Put the binaries into python/pkdb, so that the checkout can be run" OFF)
option(PKDB_TESTS "Build the core's tests" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 36)
# Assertions stay on in a release. The core waits on other processes, so -O1 is as fast and builds sooner.
set(CMAKE_CXX_FLAGS_RELEASE "-O1")

find_program(CCACHE ccache)
if(CCACHE)
  # With no absolute path in what it hashes, one checkout's objects serve another's.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
                                  CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
endif()

find_package(nlohmann_json 3.10 QUIET)
find_package(fmt 8 QUIET)
if(NOT nlohmann_json_FOUND OR NOT fmt_FOUND)
  message(FATAL_ERROR "Building pkdb needs the headers of nlohmann/json and fmt. On Debian or Ubuntu: "
                      "apt-get install nlohmann-json3-dev libfmt-dev")
endif()
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
# Not in the build folder, where Python would import the copy that is made below.
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
if(CCACHE AND CMAKE_UNITY_BUILD)
  # For the same reason, nanobind is copied from wherever pip has put it. It would resolve a link.
  file(COPY ${nanobind_ROOT}/../ DESTINATION ${PROJECT_BINARY_DIR}/nanobind)
  set(nanobind_DIR ${PROJECT_BINARY_DIR}/nanobind/cmake)
  add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
endif()
find_package(nanobind CONFIG REQUIRED)

add_library(pkdb_options INTERFACE)
target_include_directories(pkdb_options INTERFACE src)
target_compile_options(pkdb_options INTERFACE -Wall -Wextra -Wno-missing-field-initializers)
target_link_libraries(pkdb_options INTERFACE nlohmann_json::nlohmann_json
                                             $<IF:$<BOOL:${PKDB_IN_PLACE}>,fmt::fmt,fmt::fmt-header-only>)

include(CheckCXXSymbolExists)
check_cxx_symbol_exists(sigabbrev_np cstring PKDB_HAS_NEW_GLIBC)
if(NOT PKDB_HAS_NEW_GLIBC)
  target_compile_options(pkdb_options INTERFACE -include ${PROJECT_SOURCE_DIR}/src/support/old_glibc.hpp)
endif()

# The two libraries' headers are most of what a file costs to compile. A unity build reads them only a few times;
# a development build precompiles them.
function(pkdb_share_headers target)
  if(CMAKE_UNITY_BUILD)
    return()
  elseif(TARGET pkdb_headers)
    target_precompile_headers(${target} REUSE_FROM pkdb_headers)
  else()
    file(CONFIGURE OUTPUT headers.cpp CONTENT "")
    add_library(pkdb_headers OBJECT ${PROJECT_BINARY_DIR}/headers.cpp)
    target_link_libraries(pkdb_headers PRIVATE pkdb_options)
    target_precompile_headers(pkdb_headers PRIVATE <chrono> <deque> <filesystem> <set> <fmt/ranges.h>
                                                   <nlohmann/json.hpp>)
    pkdb_share_headers(${target})
  endif()
endfunction()

# One static library a folder of src/. The other arguments name the layers that it may use.
function(pkdb_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  if(NOT sources)
    add_library(pkdb_${name} INTERFACE)
    return()
  endif()
  add_library(pkdb_${name} STATIC ${sources})
  list(TRANSFORM ARGN PREPEND pkdb_)
  target_link_libraries(pkdb_${name} PUBLIC pkdb_options ${ARGN})
  pkdb_share_headers(pkdb_${name})
endfunction()

pkdb_layer(support)
find_package(Threads REQUIRED)
target_link_libraries(pkdb_support PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

# The messages' C++ types, from their declarations. A change to one of those configures the build again.
file(GLOB declarations CONFIGURE_DEPENDS python/pkdb/protocol/*.py)
set(generator ${PROJECT_SOURCE_DIR}/scripts/generate_protocol.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${declarations} ${generator})
execute_process(COMMAND ${Python_EXECUTABLE} ${generator} ${PROJECT_BINARY_DIR}/generated COMMAND_ERROR_IS_FATAL ANY)
list(FILTER declarations EXCLUDE REGEX "/__init__\\.py$")
list(TRANSFORM declarations REPLACE ".*/(.*)\\.py$" "${PROJECT_BINARY_DIR}/generated/protocol/\\1.cpp")
add_library(pkdb_protocol STATIC ${declarations})
target_include_directories(pkdb_protocol PUBLIC ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(pkdb_protocol PUBLIC pkdb_support)
pkdb_share_headers(pkdb_protocol)

pkdb_layer(debuginfo support)
pkdb_layer(parking support)
pkdb_layer(ring protocol)
pkdb_layer(transport protocol)
pkdb_layer(supervisor ring transport)
pkdb_layer(compiler support)
pkdb_layer(engine ring debuginfo)
pkdb_layer(dap engine)
pkdb_layer(cli engine dap)
file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REPLACE "version = " "" version_text "${version_line}")
target_compile_definitions(pkdb_cli PRIVATE PKDB_VERSION=${version_text})

file(GLOB binding_sources CONFIGURE_DEPENDS src/python/*.cpp)
nanobind_add_module(_core NB_STATIC NOMINSIZE ${binding_sources})
target_link_libraries(_core PRIVATE pkdb_cli pkdb_compiler pkdb_debuginfo pkdb_parking pkdb_support)
# Every launch passes through these. With assertions on, nanobind checks the GIL at each change of a reference count.
foreach(target _core nanobind-static)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O2 -DNDEBUG>)
endforeach()
set_source_files_properties(src/ring/launch_ring.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>
                                                                SKIP_PRECOMPILE_HEADERS ON)
add_executable(pkdb-supervisor src/supervisor/main.cpp)
target_link_libraries(pkdb-supervisor PRIVATE pkdb_supervisor)
install(TARGETS _core pkdb-supervisor DESTINATION pkdb)
install(FILES python/pkdb-children.pth DESTINATION .)

# Kernels are compiled on the user's machine, against these headers.
install(DIRECTORY src/probe src/operations DESTINATION pkdb/include FILES_MATCHING PATTERN "*.hpp")
install(DIRECTORY src/compiler/runtime DESTINATION pkdb/include/compiler FILES_MATCHING PATTERN "*.hpp")

if(PKDB_IN_PLACE)
  set(package ${PROJECT_SOURCE_DIR}/python/pkdb)
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  set_target_properties(pkdb-supervisor PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${package})
  file(CREATE_LINK ../../src ${package}/include SYMBOLIC)
endif()

if(PKDB_TESTS)
  find_package(GTest REQUIRED)
  file(GLOB test_sources CONFIGURE_DEPENDS tests/core/*.cpp)
  add_executable(core_tests ${test_sources})
  target_compile_options(core_tests PRIVATE $<$<CONFIG:Release>:-O0>)
  target_compile_definitions(core_tests PRIVATE PKDB_TESTS_FOLDER="${PROJECT_SOURCE_DIR}/tests")
  target_link_libraries(core_tests PRIVATE pkdb_cli pkdb_supervisor pkdb_compiler pkdb_debuginfo pkdb_support
                                           GTest::gtest_main)
endif()
