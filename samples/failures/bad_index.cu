// illegal-address: one launch among a hundred healthy ones writes far past its array. `record --sync` finds
// it.
__global__ void fill(float *values, long at)
{
    values[at] = 1;
}

__global__ void scatter(float *values, long at)
{
    values[at] = 2;
}

__global__ void scale(float *values, long at)
{
    values[at] *= 3;
}

int main()
{
    float *values;
    cudaMalloc(&values, 1024 * sizeof *values);
    for (int step = 0; step < 50; step++) {
        fill<<<1, 1>>>(values, step);
        if (step == 37)
            scatter<<<1, 1>>>(values, 1L << 36); // faults
        scale<<<1, 1>>>(values, step);
    }
    return cudaDeviceSynchronize() != cudaSuccess;
}
