// The peer of BenchmarkAgainstOpenMP: prints the median GB/s of a plain read loop.
#include <omp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { WARM_UPS = 3, RUNS = 15 };

static int ascending(const void* a, const void* b) { return (*(double*)a > *(double*)b) - (*(double*)a < *(double*)b); }

int main(int argc, char** argv) {
    size_t bytes = atol(argv[1]), n = bytes / 8;
    uint64_t* words = aligned_alloc(2 << 20, bytes);
    madvise(words, bytes, MADV_HUGEPAGE);
#pragma omp parallel for schedule(static)
    for (size_t i = 0; i < n; i++) words[i] = i;

    double gbs[RUNS];
    for (int run = -WARM_UPS; run < RUNS; run++) {
        uint64_t sum = 0;
        double start = omp_get_wtime();
#pragma omp parallel for schedule(static) reduction(+ : sum)
        for (size_t i = 0; i < n; i++) sum += words[i];
        if (run >= 0) gbs[run] = bytes / (omp_get_wtime() - start) / 1e9;
        if (sum != n / 2 * (n - 1)) return 1;
    }
    qsort(gbs, RUNS, sizeof *gbs, ascending);
    printf("%f", gbs[RUNS / 2]);
}
