/* FreeRTOS's heap functions, called as its kernel and applications call them. */

#include <stdint.h>
#include <string.h>
#include <tensorheap.h>

#include "check.h"

struct region {
    void *start; // cppcheck-suppress unusedStructMember
    size_t size; // cppcheck-suppress unusedStructMember
};

struct stats {
    size_t free, largest_hole, smallest_hole, holes, least_free, allocations, frees;
};

void *pvPortMalloc(size_t size);
void *pvPortCalloc(size_t count, size_t size);
void vPortFree(void *block);
size_t xPortGetFreeHeapSize(void);
size_t xPortGetMinimumEverFreeHeapSize(void);
void xPortResetHeapMinimumEverFreeHeapSize(void);
void vPortGetHeapStats(struct stats *stats);
void vPortDefineHeapRegions(const struct region *regions);

static int failures;

void vApplicationMallocFailedHook(void) { failures++; }

int main(void) {
    static char first[32 * 1024], second[8 * 1024];
    const struct region regions[] = {
        {.start = first, .size = sizeof first},
        {.start = second, .size = sizeof second},
        {.start = first, .size = sizeof first},
        {.start = NULL, .size = 0},
    };
    vPortDefineHeapRegions(regions);
    CHECK(failures == 1); /* The third overlaps the first. */
    size_t all = xPortGetFreeHeapSize();
    CHECK(sizeof first < all && all == tensorheap_get_stats().capacity);

    char *hole = pvPortMalloc(64), *block = pvPortMalloc(1024);
    CHECK(hole != NULL && block != NULL && xPortGetFreeHeapSize() == all - 1088);
    memset(hole, 1, 64);
    vPortFree(hole);
    vPortFree(NULL);

    struct stats stats;
    vPortGetHeapStats(&stats);
    CHECK(stats.free == all - 1024 && stats.least_free == all - 1088);
    CHECK(stats.allocations == 2 && stats.frees == 1);
    CHECK(stats.holes == 3 && stats.smallest_hole < 1024 && stats.largest_hole > sizeof second);

    CHECK(xPortGetMinimumEverFreeHeapSize() == all - 1088);
    xPortResetHeapMinimumEverFreeHeapSize();
    CHECK(xPortGetMinimumEverFreeHeapSize() == all - 1024);

    char *zeroed = pvPortCalloc(8, 8);
    CHECK(zeroed != NULL);
    for (size_t i = 0; i < 64; i++) CHECK(zeroed[i] == 0);
    vPortFree(zeroed);
    vPortFree(block);

    CHECK(pvPortMalloc(0) == NULL && pvPortMalloc(SIZE_MAX) == NULL);
    CHECK(pvPortCalloc(SIZE_MAX / 2 + 2, 2) == NULL && failures == 4);
    CHECK(xPortGetFreeHeapSize() == all && tensorheap_check() == TENSORHEAP_OK);
    puts("passed");
    return 0;
}
