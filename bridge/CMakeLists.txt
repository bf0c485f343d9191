# PyTorch's C++ interface changes with each minor version, so each has a bridge of its own.
enable_language(CXX)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)

set(PONTE_TORCH_FOLDERS "" CACHE STRING
    "The `torch` folders to build bridges for; by default, the one that is installed")
set(torch_folders ${PONTE_TORCH_FOLDERS})
if(NOT torch_folders)
  execute_process(
    COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/build_support/installed_torch.py
    OUTPUT_VARIABLE torch_folders OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endif()

# Reading PyTorch's headers is most of a file's compile, so the files are compiled in two
# groups. A name must be unique in its group, even in an unnamed namespace.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
file(GLOB whole_aten_sources CONFIGURE_DEPENDS module.cpp lstm.cpp recurrent.cpp
     distributed/*.cpp sparse/*.cpp)
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP device)
set_source_files_properties(${whole_aten_sources} PROPERTIES UNITY_GROUP module)

foreach(torch IN LISTS torch_folders)
  file(STRINGS ${torch}/version.py version REGEX "^__version__ = ")
  string(REGEX MATCH "[0-9]+\\.[0-9]+" version "${version}")
  if(version VERSION_LESS 2.11)
    message(FATAL_ERROR "Ponte needs PyTorch 2.11 or later, and ${torch} is ${version}.")
  endif()

  set(bridge bridge_${version})
  Python_add_library(${bridge} MODULE WITH_SOABI ${sources})
  set_target_properties(${bridge} PROPERTIES
    OUTPUT_NAME _bridge LIBRARY_OUTPUT_DIRECTORY ${version}
    CXX_STANDARD 20 CXX_STANDARD_REQUIRED ON CXX_VISIBILITY_PRESET hidden CXX_SCAN_FOR_MODULES OFF
    UNITY_BUILD ON UNITY_BUILD_MODE GROUP
    INSTALL_RPATH "$ORIGIN/..;$ORIGIN/../../../torch/lib")
  target_compile_definitions(${bridge} PRIVATE AT_PER_OPERATOR_HEADERS FMT_HEADER_ONLY USE_KINETO)
  target_compile_options(${bridge} PRIVATE -O2)
  target_include_directories(${bridge} SYSTEM PRIVATE ${torch}/include ${torch}/include/kineto)
  target_link_directories(${bridge} PRIVATE ${torch}/lib)
  target_link_libraries(${bridge} PRIVATE ponte_core c10 torch_cpu torch_python)
  install(TARGETS ${bridge} DESTINATION torch_ponte/lib/torch-${version})
endforeach()

install(FILES ../python/_torch_ponte_autoload.py ../python/_torch_ponte_version.py DESTINATION .)
