# For FetchContent and add_subdirectory on the whole repository. The C package is in c/.
cmake_minimum_required(VERSION 3.21)
project(tensorheap_repository LANGUAGES NONE)
add_subdirectory(c)
