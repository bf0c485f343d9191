include_directories(.)

file(GLOB_RECURSE tests CONFIGURE_DEPENDS test_*.c)
foreach(source ${tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ponte_core ponte_c_settings)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

# XLA's CPU plugin comes with OpenXLA's header. -DPJRT_HEADERS=FOLDER chooses another version's.
execute_process(
  COMMAND python3 -c "import xla_plugins.xla_cpu_pjrt as package; print(package.__path__[0])"
  OUTPUT_VARIABLE xla_cpu_package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_path(PJRT_HEADERS pjrt_c_api.h PATHS ${xla_cpu_package}/include NO_DEFAULT_PATH)
if(PJRT_HEADERS)
  target_include_directories(test_abi SYSTEM PRIVATE ${PJRT_HEADERS})
endif()
set_tests_properties(test_abi test_amx PROPERTIES SKIP_RETURN_CODE 77)

target_link_options(test_amx PRIVATE LINKER:--wrap=pn_microkernel_for)
target_link_options(test_out_of_memory PRIVATE
  LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc,--wrap=mmap)

# Only `make fuzz-parsers` can link these; other builds keep them under the warnings and the linter.
file(GLOB_RECURSE fuzzers CONFIGURE_DEPENDS fuzz_*.c)
foreach(source ${fuzzers})
  get_filename_component(name ${source} NAME_WE)
  if(PONTE_SANITIZE MATCHES fuzzer)
    add_executable(${name} ${source})
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name} OBJECT ${source})
  endif()
  target_link_libraries(${name} PRIVATE ponte_core ponte_c_settings)
endforeach()

# Python compiles these as it runs. This copy keeps them under the warnings and the linter.
file(GLOB bodies CONFIGURE_DEPENDS ../../examples/*.c)
add_library(bodies OBJECT ${bodies})
target_link_libraries(bodies PRIVATE ponte_c_settings)

# The Python tests build their own copies; these keep them under the warnings and the linter.
add_library(shim MODULE ../pjrt/shim.c)
target_link_libraries(shim PRIVATE ponte_c_settings ${CMAKE_DL_LIBS})
add_library(wrong_plugin MODULE ../selftest/wrong_plugin.c)
target_link_libraries(wrong_plugin PRIVATE ponte_c_settings ${CMAKE_DL_LIBS})

# The same goes for the strict plugins.
if(PJRT_HEADERS)
  file(GLOB strict_sources CONFIGURE_DEPENDS ../pjrt/strict/*.c ../check/fake_compiler.c)
  add_library(strict OBJECT ${strict_sources})
  target_include_directories(strict SYSTEM PRIVATE ${PJRT_HEADERS})
  target_compile_definitions(strict PRIVATE _GNU_SOURCE
                             XLA_CPU_PLUGIN="${xla_cpu_package}/xla_cpu_pjrt.so")
endif()
