/* Prints a digest of what each of cuRAND's generators makes, or the status with which it fails. */
#include <cuda_runtime.h>
#include <curand.h>
#include <stdio.h>

enum { COUNT = 1 << 16 };

int main(void) {
    static unsigned host[COUNT];
    const curandRngType_t kinds[] = {CURAND_RNG_PSEUDO_XORWOW, CURAND_RNG_PSEUDO_MRG32K3A, CURAND_RNG_PSEUDO_MTGP32,
                                     CURAND_RNG_PSEUDO_MT19937, CURAND_RNG_PSEUDO_PHILOX4_32_10, CURAND_RNG_QUASI_SOBOL32};
    unsigned *device;
    if (cudaMalloc((void **)&device, sizeof host)) return 1;
    for (size_t kind = 0; kind < sizeof kinds / sizeof *kinds; kind++) {
        curandGenerator_t generator;
        int status = curandCreateGenerator(&generator, kinds[kind]);
        status = status ?: curandGenerate(generator, device, COUNT / 2);
        status = status ?: curandGenerateUniform(generator, (float *)device + COUNT / 2, COUNT / 2);
        status = status ?: cudaMemcpy(host, device, sizeof host, cudaMemcpyDeviceToHost);
        unsigned long digest = 0;
        for (int i = 0; i < COUNT; i++) digest = digest * 1000003 + host[i];
        status ? printf("failed with %d\n", status) : printf("%016lx\n", digest);
    }
}
