/*
 * FreeRTOS's heap functions over tensorheap. Compile this file with the kernel, in place of heap_4.c.
 * The functions do not suspend the scheduler, and an interrupt handler can call them.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0
 */

#include <string.h>

#include "FreeRTOS.h"
#include "task.h"
#include "tensorheap.h"

#if configSUPPORT_DYNAMIC_ALLOCATION == 0
#error "heap_tensorheap.c needs configSUPPORT_DYNAMIC_ALLOCATION"
#endif
#if defined(TENSORHEAP_FREERTOS) && !TENSORHEAP_FREERTOS
#error "heap_tensorheap.c needs a library that was built with TENSORHEAP_FREERTOS=ON"
#endif
#if portUSING_MPU_WRAPPERS == 1
#error "tensorheap does not keep its memory in an MPU port's privileged data: use heap_4"
#endif
#if configAPPLICATION_ALLOCATED_HEAP == 1
#error "tensorheap does not use ucHeap by itself: pass it to vPortDefineHeapRegions, and set configAPPLICATION_ALLOCATED_HEAP to 0"
#endif
#if TENSORHEAP_OWNERS > 0 && !(INCLUDE_xTaskGetCurrentTaskHandle && INCLUDE_xTaskGetSchedulerState)
#error "TENSORHEAP_OWNERS needs INCLUDE_xTaskGetCurrentTaskHandle and INCLUDE_xTaskGetSchedulerState"
#endif
#if portBYTE_ALIGNMENT > TENSORHEAP_GRANULE
#error "TENSORHEAP_GRANULE must be at least portBYTE_ALIGNMENT"
#endif

/* The library's side, or that of export_freertos_heap!. */
void *tensorheap_port_malloc(size_t size);
int tensorheap_port_free(void *block);
size_t tensorheap_port_block_size(void *block);
size_t tensorheap_port_free_size(void);
size_t tensorheap_port_least_free_size(void);
void tensorheap_port_reset_least_free_size(void);
void tensorheap_port_stats(HeapStats_t *stats);
bool tensorheap_port_define_regions(const HeapRegion_t *regions);
void tensorheap_port_reset(void);
void tensorheap_port_forget_task(const void *block);
void tensorheap_port_damage(void);

/* Older kernels do not declare these. */
void *pvPortCalloc(size_t count, size_t size);
void xPortResetHeapMinimumEverFreeHeapSize(void);
void vPortHeapResetState(void);
void vApplicationMallocFailedHook(void);

void *pvPortMalloc(size_t size) {
    void *block = tensorheap_port_malloc(size);
    traceMALLOC(block, tensorheap_port_block_size(block));
#if configUSE_MALLOC_FAILED_HOOK == 1
    if (block == NULL) vApplicationMallocFailedHook();
#endif
    return block;
}

void *pvPortCalloc(size_t count, size_t size) {
    if (count != 0 && size > SIZE_MAX / count) return NULL;
    void *block = pvPortMalloc(count * size);
    return block == NULL ? NULL : memset(block, 0, count * size);
}

void vPortFree(void *block) {
    if (block != NULL) {
        /* A bad pointer has no size, so nothing is cleared. */
#if configHEAP_CLEAR_MEMORY_ON_FREE == 1
        memset(block, 0, tensorheap_port_block_size(block));
#endif
        traceFREE(block, tensorheap_port_block_size(block));
#if TENSORHEAP_OWNERS > 0
        tensorheap_port_forget_task(block);
#endif
    }
    bool was_a_live_block = tensorheap_port_free(block) == TENSORHEAP_OK;
    configASSERT(was_a_live_block);
    (void)was_a_live_block;
}

size_t xPortGetFreeHeapSize(void) { return tensorheap_port_free_size(); }

size_t xPortGetMinimumEverFreeHeapSize(void) { return tensorheap_port_least_free_size(); }

void xPortResetHeapMinimumEverFreeHeapSize(void) { tensorheap_port_reset_least_free_size(); }

void vPortGetHeapStats(HeapStats_t *stats) { tensorheap_port_stats(stats); }

void vPortDefineHeapRegions(const HeapRegion_t *const regions) {
    bool took_every_region = tensorheap_port_define_regions(regions);
    configASSERT(took_every_region);
    (void)took_every_region;
}

void vPortInitialiseBlocks(void) {}

#if defined(TENSORHEAP_MALLOC) && !TENSORHEAP_MALLOC
void vPortHeapResetState(void) { tensorheap_port_reset(); }
#elif defined(__GNUC__) && defined(__ELF__)
/* A call does not link, and the linker prints this. */
__asm__(".pushsection .gnu.warning.vPortHeapResetState\n"
        ".asciz \"vPortHeapResetState needs a heap of FreeRTOS's own: set TENSORHEAP_MALLOC=OFF\"\n"
        ".popsection");
#endif

#if TENSORHEAP_GUARDS
void tensorheap_port_damage(void) { configASSERT(0); }
#endif

#if TENSORHEAP_OWNERS > 0
size_t tensorheap_current_owner(void) {
#if defined(__GNUC__) && defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M'
    uint32_t exception;
    __asm__ volatile("mrs %0, ipsr" : "=r"(exception));
    if (exception != 0) return 0;
#endif
    if (xTaskGetSchedulerState() == taskSCHEDULER_NOT_STARTED) return 0;
    return tensorheap_owner_of_task(xTaskGetCurrentTaskHandle());
}
#endif
