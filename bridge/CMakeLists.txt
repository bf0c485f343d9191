enable_language(CXX)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)

# Found without importing it, which is slow and would load any installed Ponte.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c
          "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
  OUTPUT_VARIABLE torch_folder OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

file(STRINGS ${torch_folder}/version.py torch_version REGEX "^__version__ = ")
string(REPLACE "__version__" "TORCH_VERSION" torch_version "${torch_version}")
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/_torch_ponte_built.py "${torch_version}\n")
string(REGEX MATCH "2\\.([0-9]+)" _ "${torch_version}")
target_compile_definitions(ponte_core PRIVATE PN_TORCH_MINOR=${CMAKE_MATCH_1})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
Python_add_library(_bridge MODULE WITH_SOABI ${sources})
set_target_properties(_bridge PROPERTIES
  CXX_STANDARD 20 CXX_STANDARD_REQUIRED ON CXX_VISIBILITY_PRESET hidden CXX_SCAN_FOR_MODULES OFF
  INSTALL_RPATH "$ORIGIN/../torch/lib")
# Reading PyTorch's headers is most of a file's compile, so the files are compiled in two
# groups. A name must be unique in its group, even in an unnamed namespace.
set_target_properties(_bridge PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
file(GLOB whole_aten_sources CONFIGURE_DEPENDS module.cpp distributed/*.cpp)
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP device)
set_source_files_properties(${whole_aten_sources} PROPERTIES UNITY_GROUP module)
target_compile_definitions(_bridge PRIVATE AT_PER_OPERATOR_HEADERS FMT_HEADER_ONLY USE_KINETO)
target_compile_options(_bridge PRIVATE -O2)
target_include_directories(_bridge SYSTEM PRIVATE ${torch_folder}/include ${torch_folder}/include/kineto)
target_link_directories(_bridge PRIVATE ${torch_folder}/lib)
target_link_libraries(_bridge PRIVATE ponte_core c10 torch_cpu torch_python)
install(TARGETS _bridge DESTINATION torch_ponte)
# What a custom kernel's C body is compiled against.
install(FILES ../include/ponte/kernel.h ../include/ponte/types.h DESTINATION torch_ponte/include/ponte)
install(DIRECTORY ../include/ponte/kernel DESTINATION torch_ponte/include/ponte)
install(FILES ../python/_torch_ponte_autoload.py ${CMAKE_CURRENT_BINARY_DIR}/_torch_ponte_built.py
              ../python/_torch_ponte_version.py
        DESTINATION .)
