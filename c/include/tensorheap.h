/*
 * tensorheap: a heap in which nobody waits, so that an interrupt handler or another core can
 * allocate at any moment. Link libtensorheap.a, and malloc and its family use it.
 * docs/c.md is the manual.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0
 */

#ifndef TENSORHEAP_H
#define TENSORHEAP_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The build's options. A heap that Rust exports has no such file. */
#ifdef __has_include
#if __has_include("tensorheap_config.h")
#include "tensorheap_config.h"
#endif
#else
#include "tensorheap_config.h"
#endif

#ifndef TENSORHEAP_GRANULE
#define TENSORHEAP_GRANULE 16
#define TENSORHEAP_CORES 1
#define TENSORHEAP_OWNERS 0
#define TENSORHEAP_GUARDS 0
#endif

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

    /* The heap's tables contradict each other, or a guard is damaged. */
    TENSORHEAP_CORRUPT = 9,

    /* The separate bookkeeping is too short for its region. */
    TENSORHEAP_REGION_BOOKKEEPING_TOO_SMALL = 10,
    /* A flag has no meaning in this call. */
    TENSORHEAP_BAD_FLAGS = 11,
    /* The number is not below TENSORHEAP_OWNERS. */
    TENSORHEAP_NO_SUCH_OWNER = 12
};

/* Kind of memory number `index`, from 0 to 23. The meanings are yours: RAM for DMA, fast RAM. */
#define TENSORHEAP_KIND(index) (UINT32_C(1) << (index))
/* For a region: it serves only requests that name a kind of it, so malloc cannot use it up. */
#define TENSORHEAP_RESERVED (UINT32_C(1) << 29)
/* For a request: the block is cleared. */
#define TENSORHEAP_ZERO (UINT32_C(1) << 30)
/* For a request: it ends within a bounded number of steps, and so can fail with memory free. */
#define TENSORHEAP_NO_WAIT (UINT32_C(1) << 31)

/* ---- Regions ---- */

/*
 * Gives the heap `size` bytes at `start`, for good. They may have any alignment and contents.
 * Call it once for each range of RAM, at any time. Requests prefer the ranges that came first.
 * Returns TENSORHEAP_OK, or a TENSORHEAP_REGION_ code, in which case the bytes are not touched.
 */
int tensorheap_add_region(void *start, size_t size);

/*
 * The same with `flags`: kinds of memory, and with any of them TENSORHEAP_RESERVED.
 * Unless `bookkeeping` is NULL and its size 0, the heap keeps its tables there, and not in the
 * region. That is for RAM in which atomic instructions do not work.
 */
int tensorheap_add_region_with(void *start, size_t size, uint32_t flags, void *bookkeeping,
                               size_t bookkeeping_size);

/* ---- Sizing: constant expressions, in bytes ---- */

/*
 * The room that a program needs, from the highest `peak` that you measured, its largest block, and
 * the number of calls that can be stopped at once: one for each task and each interrupt level.
 */
#define TENSORHEAP_ROOM(peak, largest_block, stopped_calls) \
    ((peak) + (peak) / 2 + (stopped_calls) * (2 * (largest_block) + 16 * TENSORHEAP_GRANULE))

/* Enough separate bookkeeping for a region of `size` bytes. */
#define TENSORHEAP_BOOKKEEPING_SIZE(size) TENSORHEAP_TABLES_((size) / TENSORHEAP_GRANULE + 1)

/* Enough for a region, or for TENSORHEAP_SIZE, to have `room` for blocks. */
#define TENSORHEAP_REGION_SIZE(room) \
    ((room) + 2 * TENSORHEAP_GRANULE + TENSORHEAP_BOOKKEEPING_SIZE(room))

/* Upper bounds for `n` granules: headers, bits, what the options record, and a large region's caches. */
#define TENSORHEAP_TABLES_(n)                                                 \
    (((n) / 16384 + 1) * (512 + TENSORHEAP_OWNERS * sizeof(size_t)) +         \
     ((n) / 32 + 1) * (13 + 4 * TENSORHEAP_OWNER_BITS_ + 4 * TENSORHEAP_GUARD_BITS_) + \
     ((n) <= 16384 ? 0 : (TENSORHEAP_CORES + (n) / 131072) * ((n) < 100000 ? 3000 + (n) / 6 : 22000)))
#define TENSORHEAP_OWNER_BITS_ \
    (TENSORHEAP_OWNERS == 0 ? 0 : TENSORHEAP_OWNERS <= 16 ? 4 : TENSORHEAP_OWNERS <= 256 ? 8 : 32)
#define TENSORHEAP_GUARD_BITS_ (!TENSORHEAP_GUARDS ? 0 : TENSORHEAP_GRANULE <= 128 ? 8 : 32)

/* ---- Blocks. These and malloc's are the same, but these functions leave errno alone. ---- */

/*
 * Returns `size` bytes at a multiple of `align`, which is a power of two, or 0 for malloc's
 * alignment. `flags` are TENSORHEAP_ZERO, TENSORHEAP_NO_WAIT, and kinds that the block's region must
 * all have. Returns NULL if there is no room, or the alignment or a flag is not valid.
 */
void *tensorheap_alloc(size_t size, size_t align, uint32_t flags);

/*
 * Like realloc, but the result has this alignment and lies in memory of these kinds, which realloc
 * does not promise. A size of 0 keeps a block. After NULL, the old block is intact.
 */
void *tensorheap_realloc(void *block, size_t size, size_t align, uint32_t kinds);

/* Like free. Returns TENSORHEAP_OK, or a TENSORHEAP_FREE_ code, in which case nothing changes. */
int tensorheap_free(void *block);

/* ---- Looking at the heap ---- */

/* The heap's figures. Sizes are in bytes. */
struct tensorheap_stats {
    size_t capacity;       /* The room for blocks: the heap's memory, less its bookkeeping. */
    size_t used;           /* In live blocks. */
    size_t largest_free;   /* The longest run of free memory. */
    size_t peak;           /* How far up the regions were ever filled. Size the heap from this. */
    size_t failures;       /* How many requests were refused. */
    size_t bad_frees;      /* How many calls of free or realloc were refused. */
    size_t most_used;      /* The most that was ever used, with TENSORHEAP_FREERTOS. Otherwise 0. */
    size_t damage_reports; /* How often guards found damage. */
    size_t reserved[4];    /* Zero. Later versions may use them. */
};

/*
 * Counts the heap's memory, in time linear in its bookkeeping. The figures are estimates while
 * another call is in progress.
 */
struct tensorheap_stats tensorheap_get_stats(void);

/*
 * Returns TENSORHEAP_CORRUPT if it can prove damage to the tables or to a guard, or else
 * TENSORHEAP_OK. It can run at any time, and passes over what a call in progress could explain.
 */
int tensorheap_check(void);

/* The same, but it finds more. No other call may be in progress, or ever have been cut short. */
int tensorheap_check_at_rest(void);

/* A live block, or a run of free memory. */
struct tensorheap_extent {
    void *start;
    size_t size;
    size_t owner; /* Of a live block, with TENSORHEAP_OWNERS. Otherwise 0. */
    bool is_live;
};

/*
 * Calls `visit` with each extent, region by region and by address, until it returns something other
 * than 0. Returns that, or 0. While another call is in progress, it may miss a block or show one
 * that has gone.
 */
int tensorheap_walk(int (*visit)(const struct tensorheap_extent *extent, void *context),
                    void *context);

/*
 * Writes the extents as a few lines of text, for `tensorheap map`. It does not allocate. `write` gets
 * the text in pieces, which do not end in a zero byte.
 */
void tensorheap_dump(void (*write)(const char *text, size_t length, void *context), void *context);

/*
 * From now on, calls `handler` with each pointer that free or realloc refuses, and a
 * TENSORHEAP_FREE_ code. It runs inside that call, which changes nothing. NULL removes the handler.
 * Make any variable that it writes volatile: a compiler assumes that free writes none of yours.
 */
void tensorheap_set_bad_free_handler(void (*handler)(void *pointer, int code));

/* ---- With TENSORHEAP_GUARDS ---- */

/* A write past the end of a block, or to one that had been freed. */
struct tensorheap_damage {
    void *block;
    size_t offset; /* Of the first byte that has changed. */
    size_t owner;
    bool is_after_free;
};

/*
 * From now on, calls `handler` with each damage, inside the call that finds it, which then goes on.
 * Without a handler, damage is counted, and fails configASSERT under FreeRTOS.
 */
void tensorheap_set_damage_handler(void (*handler)(const struct tensorheap_damage *damage));

/* ---- With TENSORHEAP_OWNERS ---- */

/* The bytes of the live blocks that `owner` asked for, in constant time. */
size_t tensorheap_used_by(size_t owner);

/*
 * From now on, refuses any request that would take `owner` past `bytes`. SIZE_MAX lifts the limit.
 * Returns TENSORHEAP_OK or TENSORHEAP_NO_SUCH_OWNER.
 */
int tensorheap_set_limit(size_t owner, size_t bytes);

/*
 * With TENSORHEAP_FREERTOS too: the owner of the blocks that a task asks for. A task gets the first
 * spare number from 1 up, until the kernel frees it. Owner 0 is start-up code, Cortex-M interrupt
 * handlers, and the tasks for which no number is left.
 */
size_t tensorheap_owner_of_task(const void *task_handle);

/* ---- What the program defines. None of these may allocate. ---- */

/* With TENSORHEAP_OWNERS: on whose behalf the caller allocates. heap_tensorheap.c defines it. */
size_t tensorheap_current_owner(void);

/* With TENSORHEAP_CORES above 1: the calling core's number. A wrong one costs only speed. */
size_t tensorheap_current_core(void);

/*
 * With TENSORHEAP_ATOMICS=critical-section: between these two, neither an interrupt handler nor
 * another core may get in. The second gets what the first returned. They enclose one atomic step.
 */
uint32_t tensorheap_enter_critical(void);
void tensorheap_exit_critical(uint32_t state);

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
