// hidden-memory: one thread with a large array makes the driver keep that much stack for every possible
// thread. unfreed: the result is still allocated at exit.
__global__ void histogram(int *result, int seed)
{
    volatile int bins[2048];
    for (int i = 0; i < 2048; i++)
        bins[i] = i ^ seed;
    *result = bins[seed];
}

int main()
{
    int *result;
    cudaMalloc(&result, sizeof *result); // never freed
    histogram<<<1, 1>>>(result, 5);      // costly
    return cudaDeviceSynchronize();
}
