cmake_minimum_required(VERSION 3.19)
set(CMAKE_PROJECT_INCLUDE "${CMAKE_CURRENT_LIST_DIR}/cmake/wheel_fixups.cmake")
project(hmnet_ros)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(std_msgs REQUIRED)

rosidl_generate_interfaces(${PROJECT_NAME} msg/Stats.msg msg/Track.msg DEPENDENCIES std_msgs)
include(cmake/stand_ins.cmake)

# rosidl has already installed a Python package of this name, so ours joins it file by file.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}"
  "${PROJECT_NAME}/*.py" "${PROJECT_NAME}/*.safetensors" "${PROJECT_NAME}/*.yaml"
  "${PROJECT_NAME}/*.onnx")
list(REMOVE_ITEM sources "${PROJECT_NAME}/__init__.py")
foreach(source IN LISTS sources)
  get_filename_component(folder "${source}" DIRECTORY)
  install(FILES "${source}" DESTINATION "${PYTHON_INSTALL_DIR}/${folder}")
endforeach()

file(GLOB scripts CONFIGURE_DEPENDS LIST_DIRECTORIES false scripts/*)
install(PROGRAMS ${scripts} DESTINATION lib/${PROJECT_NAME})
install(PROGRAMS scripts/hmnet DESTINATION bin)
install(DIRECTORY launch config DESTINATION share/${PROJECT_NAME} PATTERN __pycache__ EXCLUDE)

if(BUILD_TESTING)
  find_package(ament_cmake_pytest REQUIRED)
  ament_add_pytest_test(pytest test TIMEOUT 3600 WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
endif()

ament_export_dependencies(rosidl_default_runtime)
ament_package()
