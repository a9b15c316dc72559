// A library whose new release quietly hands out managed memory. Nothing in the program's own code changes.
//
//   nvcc -g upgrade.cu -o upgrade
//   gpumem record -o old.db -- ./upgrade
//   gpumem record -o new.db -- ./upgrade --upgraded
//   gpumem diff old.db new.db

static float *library_array(size_t count, bool upgraded)
{
    float *array = nullptr;
    if (upgraded)
        cudaMallocManaged(&array, count * sizeof(float));
    else
        cudaMalloc(&array, count * sizeof(float));
    return array;
}

__global__ void fill(float *array)
{
    array[blockIdx.x * blockDim.x + threadIdx.x] = 1;
}

int main(int count, char **)
{
    const size_t elements = 4 << 20;
    float *array = library_array(elements, count > 1);
    fill<<<elements / 256, 256>>>(array);
    return cudaDeviceSynchronize() != cudaSuccess || cudaFree(array) != cudaSuccess;
}
