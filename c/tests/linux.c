/* What the library does with a Linux process's memory. Compile it with -fno-builtin. */

#include <malloc.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "check.h"

#define MIB ((size_t)1 << 20)

static size_t resident_mib(void) {
    size_t pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file != NULL && fscanf(file, "%*u %zu", &pages) == 1 && fclose(file) == 0);
    return pages * (size_t)getpagesize() / MIB;
}

static size_t report(const char *when) {
    size_t resident = resident_mib();
    printf("%s: %zu MiB resident\n", when, resident);
    return resident;
}

static void calloc_touches_nothing(void) {
    char *zeroes = calloc(512, MIB);
    CHECK(zeroes != NULL && zeroes[0] == 0 && zeroes[512 * MIB - 1] == 0);
    CHECK(report("calloc of 512 MiB") < 12);
    free(zeroes);
}

static void a_burst_goes_back(void) {
    enum { BLOCKS = 50 * 1024 };
    static void *blocks[BLOCKS];
    for (int burst = 0; burst < 20; burst++) {
        for (size_t i = 0; i < BLOCKS; i++) {
            CHECK((blocks[i] = malloc(1024)) != NULL);
            memset(blocks[i], 1, 1024);
        }
        CHECK(resident_mib() >= 50);
        for (size_t i = 0; i < BLOCKS; i++) free(blocks[i]);
    }
    CHECK(report("after 20 bursts of 50 MiB") < 25);
    size_t capacity = mallinfo2().arena;
    int gave_back = malloc_trim(0);
    CHECK(gave_back == (mallinfo2().arena < capacity));
    CHECK(report("after malloc_trim") < 8);
}

static void realloc_keeps_no_copy(void) {
    char *block = NULL;
    for (size_t size = 0, next = 4096; size < 305 * MIB; size = next, next += next / 2) {
        if (next > 305 * MIB) next = 305 * MIB;
        char *grown = realloc(block, next);
        CHECK(grown != NULL && (size == 0 || (grown[0] == 1 && grown[size - 1] == 1)));
        block = grown;
        memset(block + size, 1, next - size);
    }
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
    printf("realloc up to 305 MiB: at most %ld MiB resident\n", usage.ru_maxrss / 1024);
    CHECK(usage.ru_maxrss / 1024 < 325);
    free(block);
    CHECK(report("after its free") < 12);
}

static void a_block_of_9_gib(void) {
    const size_t size = 9 * 1024 * MIB;
    /* The kernel refuses a mapping that is far larger than the machine's memory. */
    void *trial = mmap(NULL, size + MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (trial == MAP_FAILED) {
        puts("skipped: this machine cannot map 9 GiB");
        return;
    }
    munmap(trial, size + MIB);
    char *block = malloc(size);
    CHECK(block != NULL && malloc_usable_size(block) >= size);
    block[0] = block[size - 1] = 1;
    CHECK(report("malloc of 9 GiB") < 16);
    free(block);
}

int main(void) {
    calloc_touches_nothing();
    a_burst_goes_back();
    realloc_keeps_no_copy();
    a_block_of_9_gib();
    puts("passed");
    return 0;
}
