# tensorheap for C and C++: the targets tensorheap::tensorheap and tensorheap::freertos.
# docs/c.md is the manual.

cmake_minimum_required(VERSION 3.21)
project(tensorheap VERSION 0.1.0 LANGUAGES NONE)

set(TENSORHEAP_TARGET "" CACHE STRING "The Rust target. Empty: follow the compiler's flags")
set(TENSORHEAP_SIZE 0 CACHE STRING "Bytes that are built into the heap, in .bss")
set(TENSORHEAP_GRANULE 16 CACHE STRING "The unit of allocation in bytes: a power of two")
set(TENSORHEAP_CORES 1 CACHE STRING "Sets of caches in each large region")
set(TENSORHEAP_OWNERS 0 CACHE STRING "How many owners the heap tells apart")
set(TENSORHEAP_ATOMICS "" CACHE STRING "Without compare-and-swap: single-core or critical-section")
option(TENSORHEAP_MALLOC "Replace malloc and its family" ON)
option(TENSORHEAP_FREERTOS "Serve FreeRTOS, through tensorheap::freertos" OFF)
option(TENSORHEAP_GUARDS "Catch writes past a block and after its free" OFF)
option(TENSORHEAP_SMALL_REGIONS_ONLY "Save flash where no block is over 16,384 granules" OFF)

set(numbers SIZE GRANULE CORES OWNERS)
set(switches MALLOC FREERTOS GUARDS SMALL_REGIONS_ONLY)

include(cmake/rust.cmake)
set(rust_target "${TENSORHEAP_TARGET}")
if(NOT rust_target)
  if(NOT CMAKE_C_COMPILER_LOADED AND NOT CMAKE_CXX_COMPILER_LOADED)
    enable_language(C)
  endif()
  tensorheap_pick_target(rust_target)
endif()
tensorheap_find_cargo("${rust_target}")
tensorheap_atomics_feature("${rust_target}" features)
message(STATUS "tensorheap: building for ${rust_target}")

# The options reach Rust as variables and features, and C as tensorheap_config.h.
set(settings "")
set(config "/* The options that libtensorheap.a was built with. */\n")
foreach(name IN LISTS numbers)
  set(value "${TENSORHEAP_${name}}")
  if(NOT value MATCHES "^([0-9]+|0[xX][0-9a-fA-F]+)$")
    message(FATAL_ERROR "TENSORHEAP_${name} must be a number, and is '${value}'")
  endif()
  math(EXPR value "${value}")
  list(APPEND settings "TENSORHEAP_${name}=${value}")
  string(APPEND config "#define TENSORHEAP_${name} ${value}\n")
endforeach()
if(TENSORHEAP_OWNERS GREATER 0)
  string(APPEND features ",owners")
endif()
foreach(name IN LISTS switches)
  if(TENSORHEAP_${name})
    string(TOLOWER "${name}" feature)
    string(REPLACE "_" "-" feature "${feature}")
    string(APPEND features ",${feature}")
    string(APPEND config "#define TENSORHEAP_${name} 1\n")
  else()
    string(APPEND config "#define TENSORHEAP_${name} 0\n")
  endif()
endforeach()

# The build directory has the layout of an installation, so that one file describes both.
set(prefix "${CMAKE_CURRENT_BINARY_DIR}/package")
file(GENERATE OUTPUT "${prefix}/include/tensorheap_config.h" CONTENT "${config}")
configure_file(include/tensorheap.h "${prefix}/include/tensorheap.h" COPYONLY)
configure_file(src/errno.c "${prefix}/share/tensorheap/errno.c" COPYONLY)
configure_file(freertos/heap_tensorheap.c "${prefix}/share/tensorheap/heap_tensorheap.c" COPYONLY)
set(package "${prefix}/lib/cmake/tensorheap")
configure_file(cmake/tensorheap-config.cmake.in "${package}/tensorheap-config.cmake" @ONLY)
include(CMakePackageConfigHelpers)
write_basic_package_version_file("${package}/tensorheap-config-version.cmake"
                                 COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)

# Cargo's archive also holds Rust's libm, memcpy and arithmetic, which would replace the program's.
# So only our own object is taken. It stays an object under its name libtensorheap.a, as glibc's
# libmcheck.a does: a linker may pass over an archive's member, and use the C library's malloc
# without a word, but it always takes an object.
set(cargo_dir "${CMAKE_CURRENT_BINARY_DIR}/cargo")
set(library "${prefix}/lib/libtensorheap.a")
# Cargo does not know of the object, and may still hold an earlier build with other options.
string(MD5 variant "${rust_target} ${features} ${settings}")
set(object "${cargo_dir}/tensorheap-${variant}.o")
set(profile firmware)
if(rust_target MATCHES "-linux-")
  set(profile release)
endif()
add_custom_target(
  tensorheap_library ALL
  COMMAND "${CMAKE_COMMAND}" -E env --unset=MAKEFLAGS ${settings}
          "${TENSORHEAP_CARGO}" rustc --quiet --locked --profile ${profile} --crate-type staticlib
          --target "${rust_target}" --target-dir "${cargo_dir}"
          --no-default-features --features "${features}" -- "--emit=obj=${object}"
  COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${object}" "${library}"
  BYPRODUCTS "${library}"
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
  COMMENT "Building tensorheap with Cargo"
  VERBATIM)

set(tensorheap_scope GLOBAL)
include("${package}/tensorheap-config.cmake")
add_dependencies(tensorheap::tensorheap tensorheap_library)

# A project that includes this one does not install it with its own files.
if(CMAKE_PROJECT_NAME MATCHES "^tensorheap(_repository)?$")
  install(DIRECTORY "${prefix}/" DESTINATION .)
endif()
