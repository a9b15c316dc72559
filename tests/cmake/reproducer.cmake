# Reproducers are compiled by the tests themselves.
list(APPEND environment GPUMEM_CUDA_INCLUDE=${GPUMEM_CUDA_INCLUDE})
