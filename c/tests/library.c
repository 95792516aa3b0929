/* The library and its header, on the host or in QEMU. Compile it with -fno-builtin. */

#include <stdint.h>
#include <string.h>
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

static bool is_in(const void *block, const char *region, size_t size) {
    return (uintptr_t)block - (uintptr_t)region < size;
}

static void kinds_of_memory(void) {
    enum { DMA = TENSORHEAP_KIND(0), FAST = TENSORHEAP_KIND(23), ROOM = 6144 };
    static _Alignas(256) char dma[ROOM];
    static char tables[TENSORHEAP_BOOKKEEPING_SIZE(ROOM)], fast[TENSORHEAP_REGION_SIZE(ROOM)];
    const uint32_t flags = DMA | TENSORHEAP_RESERVED;
    CHECK(tensorheap_alloc(16, 0, DMA) == NULL);
    CHECK(tensorheap_add_region_with(dma, ROOM, TENSORHEAP_ZERO, NULL, 0) == TENSORHEAP_BAD_FLAGS);
    CHECK(tensorheap_add_region_with(dma, ROOM, flags, tables, 8) ==
          TENSORHEAP_REGION_BOOKKEEPING_TOO_SMALL);
    CHECK(tensorheap_add_region_with(dma, ROOM, flags, tables, sizeof tables) == TENSORHEAP_OK);
    CHECK(tensorheap_add_region_with(fast, sizeof fast, FAST, NULL, 0) == TENSORHEAP_OK);

    char *most = tensorheap_alloc(ROOM, 0, FAST), *all = tensorheap_alloc(ROOM, 0, DMA);
    CHECK(is_in(most, fast, sizeof fast) && all == dma);
    CHECK(tensorheap_alloc(1, 0, DMA | FAST) == NULL);
    memset(all, 1, ROOM);
    CHECK(tensorheap_free(most) == TENSORHEAP_OK && tensorheap_free(all) == TENSORHEAP_OK);

#ifndef __linux__
    void **last = NULL;
    for (void **next; (next = malloc(100)) != NULL; last = next) *next = last;
#endif
    char *block = tensorheap_alloc(100, 256, DMA | TENSORHEAP_ZERO | TENSORHEAP_NO_WAIT);
    CHECK(is_in(block, dma, ROOM) && (uintptr_t)block % 256 == 0);
    for (size_t i = 0; i < 100; i++) CHECK(block[i] == 0);
#ifndef __linux__
    for (void **previous; last != NULL; last = previous) {
        previous = *last;
        free(last);
    }
#endif

    errno = 0;
    strcpy(block, "kept");
    CHECK(tensorheap_realloc(block, 2 * ROOM, 0, DMA) == NULL);
    block = tensorheap_realloc(block, 1000, 64, FAST);
    CHECK(is_in(block, fast, sizeof fast) && (uintptr_t)block % 64 == 0 && !strcmp(block, "kept"));
    free(block);
    CHECK(tensorheap_alloc(16, 24, 0) == NULL && tensorheap_alloc(SIZE_MAX, 0, 0) == NULL);
    CHECK(tensorheap_alloc(16, 0, TENSORHEAP_RESERVED) == NULL && errno == 0);
}

static int add_up(const struct tensorheap_extent *extent, void *totals) {
    ((size_t *)totals)[extent->is_live] += extent->size;
    return 0;
}

// cppcheck-suppress constParameter
static int find(const struct tensorheap_extent *extent, void *block) {
    return extent->start == block && extent->is_live ? (int)extent->size : 0;
}

static void append(const char *text, size_t length, void *to) { strncat(to, text, length); }

static void walking(void) {
    void *block = malloc(250);
    size_t totals[2] = {0, 0};
    struct tensorheap_stats stats = tensorheap_get_stats();
    CHECK(tensorheap_walk(add_up, totals) == 0);
    CHECK(totals[true] == stats.used && totals[false] == stats.capacity - stats.used);
    CHECK(tensorheap_walk(find, block) == 256);

    static char text[2048];
    tensorheap_dump(append, text);
    CHECK(strstr(text, "tensorheap:0 dump") == text && strstr(text, " 256") && strstr(text, " end;"));
    free(block);
}

int main(void) {
    regions();
    check_rules();
    bad_frees();
    kinds_of_memory();
    walking();
    CHECK(tensorheap_check() == TENSORHEAP_OK && tensorheap_check_at_rest() == TENSORHEAP_OK);
    puts("passed");
    return 0;
}
