# Each folder links only folders that come before it.
foreach(layer base model kernel symbols collect store query alerts server app)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${layer}/CMakeLists.txt)
    add_subdirectory(${layer})
  endif()
endforeach()
