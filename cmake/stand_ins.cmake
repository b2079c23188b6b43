# Builds wire-identical stand-ins for the message packages in msg/third_party that are missing, and
# installs them beside this package. dvs_msgs has no binary release on any distribution.
option(HMNET_ALL_STAND_INS "Build every stand-in, even where its package is found" OFF)
include(ExternalProject)

set(packages dvs_msgs event_camera_msgs vision_msgs)
set(tier4_perception_msgs_needs autoware_perception_msgs sensor_msgs)
# Only the wheel has Autoware's. In a workspace, these few messages could hide the real packages.
if(HMNET_ALL_STAND_INS)
  list(APPEND packages autoware_internal_debug_msgs autoware_perception_msgs tier4_perception_msgs)
endif()

set(earlier "${CMAKE_CURRENT_BINARY_DIR}/stand_ins/autoware_perception_msgs/stage")
string(REPLACE ";" "|" prefixes "${earlier};${CMAKE_PREFIX_PATH}")
foreach(package IN LISTS packages)
  if(NOT HMNET_ALL_STAND_INS)
    find_package(${package} QUIET)
  endif()
  if(${package}_FOUND)
    continue()
  endif()

  set(root "${CMAKE_CURRENT_BINARY_DIR}/stand_ins/${package}")
  set(needs builtin_interfaces geometry_msgs std_msgs ${${package}_needs})
  list(JOIN needs "</depend>\n  <depend>" depends)
  file(COPY "msg/third_party/${package}/" DESTINATION "${root}/source/msg")
  configure_file(cmake/stand_in/CMakeLists.txt.in "${root}/source/CMakeLists.txt" @ONLY)
  configure_file(cmake/stand_in/package.xml.in "${root}/source/package.xml" @ONLY)
  ExternalProject_Add(stand_in_${package}
    PREFIX "${root}"
    SOURCE_DIR "${root}/source"
    LIST_SEPARATOR "|"
    CMAKE_ARGS -Wno-dev -DBUILD_TESTING=OFF
      "-DCMAKE_BUILD_TYPE=${CMAKE_BUILD_TYPE}"
      "-DCMAKE_INSTALL_PREFIX=${root}/stage"
      "-DCMAKE_PREFIX_PATH=${prefixes}"
      "-DCMAKE_PROJECT_INCLUDE=${CMAKE_PROJECT_INCLUDE}"
      "-DPYTHON_INSTALL_DIR=${PYTHON_INSTALL_DIR}"
      "-DPython3_EXECUTABLE=${Python3_EXECUTABLE}")
  # Copied, not linked: a symlink install would list the folder before it is built.
  install(CODE "file(INSTALL \"${root}/stage/\" DESTINATION \"\${CMAKE_INSTALL_PREFIX}\"
    USE_SOURCE_PERMISSIONS MESSAGE_NEVER)")
endforeach()

if(HMNET_ALL_STAND_INS)
  add_dependencies(stand_in_tier4_perception_msgs stand_in_autoware_perception_msgs)
endif()
