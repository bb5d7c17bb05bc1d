cmake_minimum_required(VERSION 3.10)
project(detect C CXX)
find_package(Onset 0.1 REQUIRED)

add_executable(detect-c detect.c)
target_link_libraries(detect-c Onset::static)

add_executable(detect-cpp detect.cpp)
target_link_libraries(detect-cpp Onset::onset)
