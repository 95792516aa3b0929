# Programs on the heap, each built with newlib and with picolibc. CTest runs them in QEMU.
# ROUTE says how this project gets tensorheap, and each route tries other options.

cmake_minimum_required(VERSION 3.21)
project(images C CXX)
enable_testing()

get_filename_component(repository ../.. ABSOLUTE)
set(tests "${repository}/c/tests")

if(ROUTE STREQUAL "add_subdirectory")
  set(TENSORHEAP_SIZE 65536)
  set(TENSORHEAP_FREERTOS ON CACHE BOOL "")
  add_subdirectory("${repository}/c" tensorheap)
elseif(ROUTE STREQUAL "FetchContent")
  set(TENSORHEAP_FREERTOS ON CACHE BOOL "")
  set(TENSORHEAP_GRANULE 32 CACHE STRING "")
  set(TENSORHEAP_GUARDS ON CACHE BOOL "")
  set(TENSORHEAP_OWNERS 3 CACHE STRING "")
  set(TENSORHEAP_SMALL_REGIONS_ONLY ON CACHE BOOL "")
  include(FetchContent)
  FetchContent_Declare(tensorheap SOURCE_DIR "${repository}")
  FetchContent_MakeAvailable(tensorheap)
else()
  find_package(tensorheap 0.1 REQUIRED)
endif()

add_compile_options(-O2 -Wall -Wextra -Werror -fno-builtin)
add_link_options(LINKER:--gc-sections,--fatal-warnings,-z,noexecstack)
include_directories("${tests}")

# Builds the program `name` from the other arguments, for an mps2-an385 and the C library `libc`.
function(add_image name)
  set(image "${name}-${libc}")
  add_executable(${image} ${ARGN})
  target_link_options(${image} PRIVATE "LINKER:-Map=${image}.map")
  if(NOT TENSORHEAP_SIZE)
    target_link_options(${image} PRIVATE
        LINKER:--defsym=__tensorheap_start=0x20200000,--defsym=__tensorheap_end=0x20210000)
  endif()
  if(libc STREQUAL "newlib")
    # newlib-nano's libstdc++ cannot throw.
    if(NOT ARGN MATCHES "\\.cpp")
      target_link_options(${image} PRIVATE --specs=nano.specs)
    endif()
    target_sources(${image} PRIVATE reset.c)
    target_link_options(${image} PRIVATE --specs=rdimon.specs
                        LINKER:-u,vectors,--section-start=.vectors=0)
  else()
    set(specs --specs=picolibc.specs)
    if(ARGN MATCHES "\\.cpp")
      set(specs --specs=picolibcpp.specs)
    endif()
    target_compile_options(${image} PRIVATE ${specs})
    target_link_options(${image} PRIVATE ${specs} --oslib=semihost --crt0=semihost
        LINKER:--defsym=__flash=0,--defsym=__flash_size=1M,--defsym=__stack_size=8K
        LINKER:--defsym=__ram=0x20000000,--defsym=__ram_size=1M)
  endif()
  set(allocator ours)
  if(name STREQUAL "control")
    set(allocator theirs)
  elseif(DEFINED TENSORHEAP_MALLOC AND NOT TENSORHEAP_MALLOC)
    set(allocator either)
  endif()
  add_test(NAME ${image} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/run" ${image} ${allocator})
endfunction()

foreach(libc newlib picolibc)
  if(TARGET tensorheap::freertos)
    add_image(freertos "${tests}/freertos.c")
    target_include_directories(freertos-${libc} PRIVATE "${tests}/kernel")
    # From an archive, as a component of a CMake project would be.
    add_library(hook-${libc} STATIC "${tests}/kernel/hook.c")
    target_link_libraries(freertos-${libc} hook-${libc} tensorheap::freertos)
    if(NOT TENSORHEAP_MALLOC)
      continue()
    endif()
  endif()

  add_image(example example.cpp)
  target_link_libraries(example-${libc} tensorheap::tensorheap)

  add_image(sizing "${tests}/sizing.c")
  target_link_libraries(sizing-${libc} tensorheap::tensorheap)

  # Guards change the sizes that this expects.
  if(NOT TENSORHEAP_GUARDS)
    # With the C library named first, whose malloc must lose all the same.
    add_image(library "${tests}/library.c" "${tests}/rules.c")
    target_link_libraries(library-${libc} c tensorheap::tensorheap)
  endif()

  if(ROUTE STREQUAL "find_package")
    add_image(arithmetic arithmetic.c)
    target_link_libraries(arithmetic-${libc} tensorheap::tensorheap m)
    add_image(control arithmetic.c)
    target_link_libraries(control-${libc} m)

    # main.c beside this directory's Rust, which exports its own heap.
    add_image(mixed main.c "${tests}/rules.c")
    target_link_libraries(mixed-${libc} "${RUST_OBJECT}")
  endif()
endforeach()
