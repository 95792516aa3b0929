/*
 * tensorheap: a heap in which nobody waits, so that an interrupt handler or another core can
 * allocate at any moment. Link libtensorheap_c.a, and malloc and its family use it.
 * docs/c.md is the manual.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0
 */

#ifndef TENSORHEAP_H
#define TENSORHEAP_H

#include <errno.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What a function returns, as an int. Later versions may add codes. */
enum {
    TENSORHEAP_OK = 0,
    /* A cause that has no code of its own. */
    TENSORHEAP_OTHER_ERROR = 1,

    /* The region starts at address 0. */
    TENSORHEAP_REGION_NULL = 2,
    /* The region reaches the end of the address space, or is longer than PTRDIFF_MAX. */
    TENSORHEAP_REGION_WRAPS_AROUND = 3,
    /* The region has no room for a block beside its bookkeeping. */
    TENSORHEAP_REGION_TOO_SMALL = 4,
    /* The region overlaps memory that the heap already has. */
    TENSORHEAP_REGION_OVERLAPS = 5,

    /* The pointer does not belong to the heap. */
    TENSORHEAP_FREE_FOREIGN = 6,
    /* The pointer is inside a block, and not at its start. */
    TENSORHEAP_FREE_INNER = 7,
    /* The block is already free. */
    TENSORHEAP_FREE_NOT_LIVE = 8,

    /* The heap's tables contradict each other. */
    TENSORHEAP_CORRUPT = 9
};

/*
 * Gives the heap `size` bytes at `start`, for good. They may have any alignment and contents.
 * Call it once for each range of RAM, at any time. Requests prefer the ranges that came first.
 * Returns TENSORHEAP_OK, or a TENSORHEAP_REGION_ code, in which case the bytes are not touched.
 */
int tensorheap_add_region(void *start, size_t size);

/* The heap's figures. Sizes are in bytes. */
struct tensorheap_stats {
    size_t capacity;     /* The room for blocks: the heap's memory, less its bookkeeping. */
    size_t used;         /* In live blocks. */
    size_t largest_free; /* A malloc of this size succeeds. */
    size_t peak;         /* At least the most that was ever used. */
    size_t failures;     /* How many requests found no room. */
    size_t bad_frees;    /* How many calls of free or realloc were refused. */
    size_t reserved[6];  /* Zero. Later versions may use them. */
};

/*
 * Counts the heap's memory, in time linear in its bookkeeping. The figures are estimates while
 * another call is in progress.
 */
struct tensorheap_stats tensorheap_get_stats(void);

/*
 * Returns TENSORHEAP_OK, or TENSORHEAP_CORRUPT if something has overwritten the heap's tables.
 * No other call may be in progress, or it can report a fault where there is none.
 */
int tensorheap_check(void);

/*
 * From now on, calls `handler` with each pointer that free or realloc refuses, and a
 * TENSORHEAP_FREE_ code. It runs inside that call, which changes nothing. NULL removes the handler.
 * Make any variable that it writes volatile: a compiler assumes that free writes none of yours.
 */
void tensorheap_set_bad_free_handler(void (*handler)(void *pointer, int code));

/*
 * The library sets errno through this function, because only C knows where your C library keeps
 * it. With a compiler that has no weak symbols, define it in one of your files.
 */
void tensorheap_set_errno(int code);
#ifdef __GNUC__
__attribute__((weak)) void tensorheap_set_errno(int code) { errno = code; }
#endif

#ifdef __cplusplus
}
#endif

#endif
