# find_package(Onset) gives Onset::onset, the shared library, and Onset::static.
if(TARGET Onset::onset)
  return()
endif()
get_filename_component(_onset_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(Onset::onset SHARED IMPORTED)
set_target_properties(Onset::onset PROPERTIES
  IMPORTED_LOCATION "${_onset_prefix}/lib/libonset.so.0"
  IMPORTED_SONAME libonset.so.0
  INTERFACE_INCLUDE_DIRECTORIES "${_onset_prefix}/include")

add_library(Onset::static STATIC IMPORTED)
set_target_properties(Onset::static PROPERTIES
  IMPORTED_LOCATION "${_onset_prefix}/lib/libonset.a"
  INTERFACE_INCLUDE_DIRECTORIES "${_onset_prefix}/include"
  INTERFACE_LINK_LIBRARIES "util;rt;pthread;m;dl")

unset(_onset_prefix)
