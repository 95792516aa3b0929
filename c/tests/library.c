/* The static library and its header, on the host or in QEMU. Compile it with -fno-builtin. */

#include <stdint.h>
#include <tensorheap.h>

#include "check.h"

#pragma GCC diagnostic ignored "-Wuse-after-free"

static char memory[64 * 1024];

static void *volatile refused;
static volatile int cause;

static void note_bad_free(void *pointer, int code) {
    refused = pointer;
    cause = code;
}

static void regions(void) {
    size_t before = tensorheap_get_stats().capacity;
    CHECK(tensorheap_add_region(NULL, 4096) == TENSORHEAP_REGION_NULL);
    CHECK(tensorheap_add_region(memory, SIZE_MAX) == TENSORHEAP_REGION_WRAPS_AROUND);
    CHECK(tensorheap_add_region(memory, 8) == TENSORHEAP_REGION_TOO_SMALL);
    CHECK(tensorheap_add_region(memory + 1, sizeof memory - 1) == TENSORHEAP_OK);
    CHECK(tensorheap_add_region(memory + 4096, 4096) == TENSORHEAP_REGION_OVERLAPS);
    size_t added = tensorheap_get_stats().capacity - before;
    CHECK(sizeof memory / 10 * 8 < added && added < sizeof memory);
}

static void bad_frees(void) {
    /* Volatile, so that the compiler does not refuse the calls. */
    char *volatile block = malloc(100), *volatile inner = block + 32;
    int local = 0;
    void *volatile foreign = &local;
    struct tensorheap_stats stats = tensorheap_get_stats();
    CHECK(stats.used >= 100 && stats.peak >= stats.used && stats.bad_frees == 0);
    CHECK(stats.failures > 0 && stats.largest_free > 0);

    tensorheap_set_bad_free_handler(note_bad_free);
    free(inner);
    CHECK(refused == inner && cause == TENSORHEAP_FREE_INNER);
    free(foreign);
    CHECK(refused == foreign && cause == TENSORHEAP_FREE_FOREIGN);
    void *moved = realloc(inner, 10);
    CHECK(moved == NULL && errno == EINVAL && cause == TENSORHEAP_FREE_INNER);
    CHECK(tensorheap_get_stats().used == stats.used);
    free(block);
    free(block); // cppcheck-suppress doubleFree
    CHECK(refused == block && cause == TENSORHEAP_FREE_NOT_LIVE);

    tensorheap_set_bad_free_handler(NULL);
    free(foreign); // cppcheck-suppress doubleFree
    CHECK(refused == block && tensorheap_get_stats().bad_frees == 5);
}

int main(void) {
    regions();
    check_rules();
    bad_frees();
    CHECK(tensorheap_check() == TENSORHEAP_OK);
    puts("passed");
    return 0;
}
