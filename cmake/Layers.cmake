# The order of the libraries, and what a program must not link. `./dev lint` holds each #include to
# the same order, which it reads from layers.txt in the build folder.

file(WRITE ${PROJECT_BINARY_DIR}/layers.txt "")

# kheat_declare_layer(TARGET [USES public libraries...] [PRIVATE libraries...])
#
# Says that the files below the current folder are TARGET's, and may include these libraries' files.
function(kheat_declare_layer target)
  cmake_parse_arguments(layer "" "" "USES;PRIVATE" ${ARGN})
  foreach(used ${layer_USES} ${layer_PRIVATE})
    if(used MATCHES "^kheat_" AND NOT TARGET ${used})
      message(FATAL_ERROR "${target} cannot link ${used}: a layer uses only those before it")
    endif()
  endforeach()
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  file(APPEND ${PROJECT_BINARY_DIR}/layers.txt
    "${target} ${folder} ${layer_USES} ${layer_PRIVATE}\n")
endfunction()

# kheat_layer(NAME [USES public libraries...] [PRIVATE libraries...])
#
# Makes the static library kheat_NAME from the sources below the current folder, main.cpp aside.
# A subfolder with a CMakeLists.txt is another library's. Of an arch/ folder's subfolders, only
# KHEAT_ARCH is compiled.
function(kheat_layer name)
  cmake_parse_arguments(layer "" "" "USES;PRIVATE" ${ARGN})
  kheat_declare_layer(kheat_${name} ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  file(GLOB others RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
  foreach(other ${others})
    cmake_path(GET other PARENT_PATH folder)
    file(GLOB_RECURSE theirs ${folder}/*.cpp)
    list(REMOVE_ITEM sources ${theirs})
  endforeach()
  foreach(source ${sources})
    file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${source})
    if(path MATCHES "(^|/)arch/([^/]+)/" AND NOT CMAKE_MATCH_2 STREQUAL KHEAT_ARCH)
      list(REMOVE_ITEM sources ${source})
    endif()
  endforeach()
  add_library(kheat_${name} STATIC ${sources})
  target_link_libraries(kheat_${name} PUBLIC kheat_options ${layer_USES} PRIVATE ${layer_PRIVATE})
endfunction()

# kheat_never_link(TARGET REASON LIBRARY...)
#
# Fails if TARGET links one of the libraries, directly or through others.
function(kheat_never_link target reason)
  set(pending ${target})
  set(seen ${target})
  while(pending)
    list(POP_FRONT pending user)
    get_target_property(own ${user} LINK_LIBRARIES)
    get_target_property(passed_on ${user} INTERFACE_LINK_LIBRARIES)
    foreach(used ${own} ${passed_on})
      if(used IN_LIST ARGN)
        message(FATAL_ERROR "${target} must not link ${used}, as it does by ${user}: ${reason}")
      elseif(TARGET ${used} AND NOT used IN_LIST seen)
        list(APPEND pending ${used})
        list(APPEND seen ${used})
      endif()
    endforeach()
  endwhile()
endfunction()
