// Sorts and scans with Thrust, whose host code asks the driver which target its kernels were built for.
#include <thrust/device_vector.h>
#include <thrust/scan.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>

extern "C" int try_fill() try {
    const long count = 1 << 20;
    thrust::device_vector<long> values(count);
    thrust::sequence(values.begin(), values.end(), count, -1L);
    thrust::sort(values.begin(), values.end());
    thrust::inclusive_scan(values.begin(), values.end(), values.begin());
    return values[9] == 55 && values[count - 1] == count * (count + 1) / 2;
} catch (...) {
    return 0;
}
