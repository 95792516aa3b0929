# Which Rust target suits the C compiler, and whether the tools for it are installed.

# Sets `result` to the compiler's predefined macros, under the flags of the current directory.
function(tensorheap_compiler_macros result)
  set(language C)
  if(NOT CMAKE_C_COMPILER_LOADED)
    set(language CXX)
  endif()
  string(TOUPPER "${CMAKE_BUILD_TYPE}" type)
  get_directory_property(options COMPILE_OPTIONS)
  string(GENEX_STRIP "${options}" options)
  string(REGEX REPLACE ";|SHELL:" " " options "${options}")
  set(flags "${CMAKE_${language}_FLAGS} ${CMAKE_${language}_FLAGS_${type}} ${options}")
  separate_arguments(flags NATIVE_COMMAND "${CMAKE_${language}_COMPILER_ARG1} ${flags}")
  if(CMAKE_${language}_COMPILER_TARGET AND CMAKE_${language}_COMPILER_ID MATCHES Clang)
    list(APPEND flags "--target=${CMAKE_${language}_COMPILER_TARGET}")
  endif()
  set(empty "${CMAKE_CURRENT_BINARY_DIR}/empty.c")
  file(TOUCH "${empty}")
  execute_process(COMMAND "${CMAKE_${language}_COMPILER}" ${flags} -dM -E "${empty}"
                  OUTPUT_VARIABLE macros ERROR_QUIET)
  set(${result} "${macros}" PARENT_SCOPE)
endfunction()

# Sets `result` to the Rust target with the compiler's instructions and calling convention.
function(tensorheap_pick_target result)
  tensorheap_compiler_macros(macros)
  # Each row is a target and the macros that it needs. The first one that has them all wins.
  set(rows
      "x86_64-unknown-linux-gnu,__linux__,__x86_64__,__LP64__"
      "i686-unknown-linux-gnu,__linux__,__i386__"
      "aarch64-unknown-linux-gnu,__linux__,__aarch64__"
      "armv7-unknown-linux-gnueabihf,__linux__,__ARM_ARCH_7A__,__ARM_PCS_VFP"
      "riscv64gc-unknown-linux-gnu,__linux__,__riscv_xlen 64"
      "NOTFOUND,__linux__"
      "NOTFOUND,__ARMEB__"
      "thumbv6m-none-eabi,__ARM_ARCH_6M__"
      "thumbv7m-none-eabi,__ARM_ARCH_7M__"
      "thumbv7em-none-eabihf,__ARM_ARCH_7EM__,__ARM_PCS_VFP"
      "thumbv7em-none-eabi,__ARM_ARCH_7EM__"
      "thumbv8m.base-none-eabi,__ARM_ARCH_8M_BASE__"
      "thumbv8m.main-none-eabihf,__ARM_ARCH_PROFILE (77|'M'),__ARM_ARCH 8,__ARM_PCS_VFP"
      "thumbv8m.main-none-eabi,__ARM_ARCH_PROFILE (77|'M'),__ARM_ARCH 8"
      "NOTFOUND,__riscv_32e"
      "riscv64gc-unknown-none-elf,__riscv_xlen 64,__riscv_atomic,__riscv_float_abi_double"
      "riscv64imac-unknown-none-elf,__riscv_xlen 64,__riscv_atomic,__riscv_float_abi_soft"
      "NOTFOUND,__riscv_xlen 64"
      "riscv32imafc-unknown-none-elf,__riscv_atomic,__riscv_compressed,__riscv_float_abi_single"
      "riscv32imac-unknown-none-elf,__riscv_atomic,__riscv_compressed,__riscv_float_abi_soft"
      "riscv32imc-unknown-none-elf,__riscv_mul,__riscv_compressed,__riscv_float_abi_soft"
      "riscv32i-unknown-none-elf,__riscv_float_abi_soft"
      "NOTFOUND")
  foreach(row IN LISTS rows)
    string(REPLACE "," ";" needs "${row}")
    list(POP_FRONT needs target)
    set(has_all TRUE)
    foreach(need IN LISTS needs)
      if(NOT macros MATCHES "#define ${need}[ \n]")
        set(has_all FALSE)
      endif()
    endforeach()
    if(has_all)
      break()
    endif()
  endforeach()
  if(NOT target)
    message(FATAL_ERROR
            "tensorheap cannot tell the core from the compiler's flags. Put -mcpu or -march in "
            "CMAKE_C_FLAGS, or name a Rust target: -DTENSORHEAP_TARGET=thumbv7m-none-eabi")
  endif()
  set(${result} "${target}" PARENT_SCOPE)
endfunction()

# Sets `result` to what rustc prints of `topic` for `target`.
function(tensorheap_ask_rustc target topic result)
  execute_process(COMMAND $ENV{RUSTC_WRAPPER} "${TENSORHEAP_RUSTC}" --target "${target}"
                          --print "${topic}"
                  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
                  OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE
                  ERROR_VARIABLE error RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "Rust cannot build tensorheap for '${target}':\n${error}")
  endif()
  set(${result} "${answer}" PARENT_SCOPE)
endfunction()

# Sets TENSORHEAP_CARGO and TENSORHEAP_RUSTC, or says what to install for `target`.
function(tensorheap_find_cargo target)
  set(homes "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin" "$ENV{USERPROFILE}/.cargo/bin")
  find_program(TENSORHEAP_CARGO cargo PATHS ${homes} NO_CMAKE_FIND_ROOT_PATH)
  find_program(TENSORHEAP_RUSTC rustc PATHS ${homes} NO_CMAKE_FIND_ROOT_PATH)
  if(NOT TENSORHEAP_CARGO OR NOT TENSORHEAP_RUSTC)
    message(FATAL_ERROR
            "Building tensorheap needs Rust 1.88 or later. Install it from https://rustup.rs, "
            "or use an installed tensorheap with find_package, which needs no Rust.")
  endif()
  tensorheap_ask_rustc("${target}" target-libdir directory)
  file(GLOB core "${directory}/libcore-*")
  if(NOT core)
    message(FATAL_ERROR "tensorheap needs Rust's library for this core. Install it with:\n"
                        "  rustup target add ${target}")
  endif()
endfunction()

# Sets `result` to the Cargo features that give `target` its compare-and-swap.
function(tensorheap_atomics_feature target result)
  tensorheap_ask_rustc("${target}" cfg facts)
  if(facts MATCHES "target_has_atomic=\"ptr\"")
    if(TENSORHEAP_ATOMICS)
      message(FATAL_ERROR "${target} has compare-and-swap: leave TENSORHEAP_ATOMICS empty")
    endif()
  elseif(NOT TENSORHEAP_ATOMICS MATCHES "^(single-core|critical-section)$")
    message(FATAL_ERROR
            "${target} has no compare-and-swap. Set TENSORHEAP_ATOMICS to single-core (one core, "
            "in privileged mode) or to critical-section (two cores, such as the RP2040's).")
  endif()
  set(${result} "cmake,${TENSORHEAP_ATOMICS}" PARENT_SCOPE)
endfunction()
