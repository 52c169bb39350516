# Looks for the CUDA Toolkit. Where it serves, enables the language and sets GPUSTAGE_HAVE_CUDA.
set(GPUSTAGE_HAVE_CUDA OFF)
if(GPUSTAGE_CUDA)
  find_package(CUDAToolkit 13 QUIET)
endif()

if(NOT GPUSTAGE_CUDA)
  message(STATUS "GPUSTAGE_CUDA is off: building the cpu backend alone")
elseif(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE OR NOT TARGET CUDA::nvrtc)
  message(STATUS "No CUDA Toolkit 13 or later, with nvcc and NVRTC: building the cpu backend alone")
else()
  if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
    set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
  endif()

  # Each architecture adds a minute or two, so the default is the cards in this machine. Only CUB
  # is compiled now; the other kernels are compiled for the card at run time.
  if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                    OUTPUT_VARIABLE cards RESULT_VARIABLE failed ERROR_QUIET)
    string(REGEX MATCHALL "[0-9]+\\.[0-9]" cards "${cards}")
    string(REPLACE "." "" cards "${cards}")
    list(REMOVE_DUPLICATES cards)
    list(FILTER cards EXCLUDE REGEX "^([1-6].|7[0-4])$") # Too old for this toolkit.
    if(failed OR NOT cards)
      set(cards 90)
    endif()
    set(CMAKE_CUDA_ARCHITECTURES "${cards}" CACHE STRING "The GPU generations to compile CUB for")
  endif()

  enable_language(CXX)
  enable_language(CUDA)
  set(CMAKE_CUDA_STANDARD 17)
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
  set(GPUSTAGE_HAVE_CUDA ON)
  message(STATUS "Building the cuda backend with CUDA ${CUDAToolkit_VERSION}, "
                 "for architectures ${CMAKE_CUDA_ARCHITECTURES}")
endif()
