# kheat_layer(NAME [USES public libraries...] [PRIVATE libraries...])
#
# Makes the static library kheat_NAME from the sources below the current folder, main.cpp aside.
function(kheat_layer name)
  cmake_parse_arguments(layer "" "" "USES;PRIVATE" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(kheat_${name} STATIC ${sources})
  target_link_libraries(kheat_${name} PUBLIC kheat_options ${layer_USES} PRIVATE ${layer_PRIVATE})
endfunction()
