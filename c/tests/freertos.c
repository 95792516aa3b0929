/* heap_tensorheap.c, called as FreeRTOS and its applications call it. */

#include <stdint.h>
#include <string.h>
#include <tensorheap.h>

#include "FreeRTOS.h"
#include "check.h"
#include "task.h"

int failed_assertions, hook_calls;
size_t traced_bytes;
void *current_task;

static char first[32 * 1024], second[8 * 1024];

/* For TENSORHEAP_ATOMICS=critical-section. Nothing interrupts this program. */
static uint32_t sections;
static bool is_in_section;

uint32_t tensorheap_enter_critical(void) {
    CHECK(!is_in_section);
    is_in_section = true;
    return ++sections;
}

void tensorheap_exit_critical(uint32_t state) {
    CHECK(is_in_section && state == sections);
    is_in_section = false;
}

static void regions(void) {
    const HeapRegion_t table[] = {
        {.start = first, .size = sizeof first},
        {.start = second, .size = sizeof second},
        {.start = NULL, .size = 0},
    };
    size_t before = xPortGetFreeHeapSize();
    vPortDefineHeapRegions(table);
    CHECK(failed_assertions == 0 && xPortGetFreeHeapSize() > before + sizeof first);
    vPortDefineHeapRegions(table);
    CHECK(failed_assertions-- == 1);
}

static void figures(void) {
    HeapStats_t before, stats;
    traced_bytes = 0;
    xPortResetHeapMinimumEverFreeHeapSize();
    vPortGetHeapStats(&before);
    char *hole = pvPortMalloc(64), *block = pvPortMalloc(1024);
    size_t both = before.free - xPortGetFreeHeapSize();
    CHECK(hole != NULL && block != NULL && 1088 <= both && both <= 1088 + 2 * TENSORHEAP_GRANULE);
    CHECK(traced_bytes == 1088);
    vPortFree(hole);
    vPortFree(NULL);

    vPortGetHeapStats(&stats);
    CHECK(stats.free >= before.free - both + 64 && stats.least_free == before.free - both);
    CHECK(stats.allocations == before.allocations + 2 && stats.frees == before.frees + 1);
    CHECK(stats.holes > before.holes && stats.smallest_hole < 1024);
    CHECK(stats.largest_hole > sizeof second);

    CHECK(xPortGetMinimumEverFreeHeapSize() == stats.least_free);
    xPortResetHeapMinimumEverFreeHeapSize();
    CHECK(xPortGetMinimumEverFreeHeapSize() == stats.free);
    vPortFree(block);
    CHECK(xPortGetFreeHeapSize() == before.free && traced_bytes == 0);
}

static void clearing_and_bad_frees(void) {
    char *secret = memset(pvPortMalloc(64), 'k', 64);
    vPortFree(secret + 32);
    CHECK(failed_assertions-- == 1 && secret[32] == 'k');
    vPortFree(secret);
    CHECK(failed_assertions == 0 && memchr(secret, 'k', 64) == NULL);
    vPortFree(secret);
    CHECK(failed_assertions-- == 1);

    tensorheap_free(memset(pvPortMalloc(64), 1, 64));
    char *zeroed = pvPortCalloc(8, 8);
    CHECK(zeroed != NULL);
    for (size_t i = 0; i < 64; i++) CHECK(zeroed[i] == 0);
    vPortFree(zeroed);
}

static void failures(void) {
    CHECK(pvPortMalloc(0) == NULL && pvPortMalloc(SIZE_MAX) == NULL && hook_calls == 2);
    CHECK(pvPortCalloc(SIZE_MAX / 2 + 2, 2) == NULL && hook_calls == 2);
    CHECK(pvPortCalloc(SIZE_MAX / 8, 2) == NULL && hook_calls == 3);
}

#if TENSORHEAP_OWNERS == 3 && TENSORHEAP_GUARDS
static void tasks_own_their_blocks(void) {
    void *tasks[] = {pvPortMalloc(80), pvPortMalloc(80), pvPortMalloc(80)};
    CHECK(tensorheap_set_limit(tensorheap_owner_of_task(tasks[0]), 256) == TENSORHEAP_OK);
    CHECK(tensorheap_set_limit(3, 256) == TENSORHEAP_NO_SUCH_OWNER);
    current_task = tasks[0];
    void *leaked = pvPortMalloc(240);
    CHECK(leaked != NULL && tensorheap_used_by(1) == 256 && pvPortMalloc(1) == NULL);
    current_task = tasks[1];
    void *other = pvPortMalloc(500);
    CHECK(tensorheap_used_by(2) == 512 && tensorheap_owner_of_task(tasks[2]) == 0);

    /* A deleted task's number is spare once its blocks are gone, and then has no limit. */
    vPortFree(tasks[0]);
    CHECK(tensorheap_owner_of_task(tasks[2]) == 0);
    vPortFree(leaked);
    vPortFree(other);
    current_task = tasks[2];
    other = pvPortMalloc(500);
    CHECK(tensorheap_used_by(1) == 512 && tensorheap_used_by(2) == 0);
    vPortFree(other);
}

static struct tensorheap_damage damage;

static void note_damage(const struct tensorheap_damage *found) { damage = *found; }

static void guards(void) {
    char *block = pvPortMalloc(20);
    block[20] = 0;
    vPortFree(block);
    CHECK(failed_assertions-- == 1);

    tensorheap_set_damage_handler(note_damage);
    block = pvPortMalloc(20);
    block[21] = 0;
    vPortFree(block);
    CHECK(damage.block == block && damage.offset == 21 && damage.owner == 1 && !damage.is_after_free);
    char freed = block[5];
    block[5] = 0;
    CHECK(tensorheap_check() == TENSORHEAP_CORRUPT && damage.offset == 5 && damage.is_after_free);
    CHECK(tensorheap_get_stats().damage_reports == 3);
    block[5] = freed;
}
#endif

int main(void) {
    regions();
    figures();
    clearing_and_bad_frees();
    failures();
#if TENSORHEAP_OWNERS == 3 && TENSORHEAP_GUARDS
    tasks_own_their_blocks();
    guards();
#endif
#if !TENSORHEAP_MALLOC
    HeapStats_t stats;
    CHECK(pvPortMalloc(100) != NULL);
    vPortHeapResetState();
    vPortGetHeapStats(&stats);
    CHECK(stats.allocations == 0 && stats.free > 0 && tensorheap_get_stats().used == 0);
    regions();
    figures();
    CHECK(sections > 0); /* CI builds this variant for a Cortex-M0. */
#endif
    CHECK(failed_assertions == 0 && tensorheap_check_at_rest() == TENSORHEAP_OK);
    puts("passed");
    return 0;
}
