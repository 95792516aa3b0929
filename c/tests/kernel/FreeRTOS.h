/* Stands in for the kernel's header, with a configuration that asks for all that heap_4 offers. */

#include <stddef.h>

typedef struct {
    void *start;
    size_t size;
} HeapRegion_t;

typedef struct {
    size_t free, largest_hole, smallest_hole, holes, least_free, allocations, frees;
} HeapStats_t;

void *pvPortMalloc(size_t size);
void *pvPortCalloc(size_t count, size_t size);
void vPortFree(void *block);
size_t xPortGetFreeHeapSize(void);
size_t xPortGetMinimumEverFreeHeapSize(void);
void xPortResetHeapMinimumEverFreeHeapSize(void);
void vPortGetHeapStats(HeapStats_t *stats);
void vPortDefineHeapRegions(const HeapRegion_t *regions);
void vPortHeapResetState(void);

extern int failed_assertions;
extern size_t traced_bytes;

#define portBYTE_ALIGNMENT 8
#define configSUPPORT_DYNAMIC_ALLOCATION 1
#define INCLUDE_xTaskGetCurrentTaskHandle 1
#define INCLUDE_xTaskGetSchedulerState 1
#define configUSE_MALLOC_FAILED_HOOK 1
#define configHEAP_CLEAR_MEMORY_ON_FREE 1
#define configASSERT(condition) (failed_assertions += !(condition))
#define traceMALLOC(block, size) (traced_bytes += (size))
#define traceFREE(block, size) (traced_bytes -= (size))
