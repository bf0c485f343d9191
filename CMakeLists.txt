# On its own this builds the C core and its tests, with no need of PyTorch. Under pip it builds the
# core and the bridge.
cmake_minimum_required(VERSION 3.24)
project(ponte LANGUAGES C)

option(PONTE_WERROR "Treat compiler warnings as errors" OFF)
set(PONTE_SANITIZE "" CACHE STRING "A value for -fsanitize=, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${PONTE_WERROR})

add_compile_options(-Wall -Wextra -Wshadow -Wno-unused-parameter -Wno-missing-field-initializers)
if(PONTE_SANITIZE)
  # At -O3 and -g, the unrolled kernels take five times as long to instrument.
  add_compile_options(-fsanitize=${PONTE_SANITIZE} -fno-sanitize-recover=all -O1 -g1)
  add_link_options(-fsanitize=${PONTE_SANITIZE})
endif()

add_subdirectory(core)
if(SKBUILD)
  add_subdirectory(bridge)
else()
  enable_testing()
  add_subdirectory(tests/core)
endif()
