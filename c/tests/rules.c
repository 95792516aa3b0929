/* C's rules for malloc and its family, with any C library. Compile it with -fno-builtin. */

#define _GNU_SOURCE
#include <errno.h>
#include <malloc.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "check.h"

/* Not every C library declares these. */
void *reallocf(void *block, size_t size);
void *pvalloc(size_t size);
void mstats(char *title);
void free_sized(void *block, size_t size);
void free_aligned_sized(void *block, size_t align, size_t size);

/* glibc has deprecated mallinfo, and some blocks here are used after a realloc that must fail. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#pragma GCC diagnostic ignored "-Wuse-after-free"

#define CHECK_NULL(call, code)                    \
    do {                                          \
        errno = 0;                                \
        void *result = (call);                    \
        CHECK(result == NULL && errno == (code)); \
    } while (0)

/* Volatile, so that the compiler does not refuse the calls. */
static volatile size_t most = SIZE_MAX;
static volatile size_t odd = 24;

static size_t used(void) { return mallinfo().uordblks; }

static void check_and_free(void *block, size_t align, size_t size) {
    CHECK(block != NULL && (uintptr_t)block % align == 0);
    CHECK(malloc_usable_size(block) >= size);
    memset(block, 0xa5, malloc_usable_size(block));
    free(block);
}

static void sizes_and_alignments(void) {
    for (size_t size = 0; size < 100; size++) {
        void *first = malloc(size), *second = malloc(size);
        CHECK(first != second);
        check_and_free(first, _Alignof(max_align_t), size);
        check_and_free(second, _Alignof(max_align_t), size);
    }
    for (size_t align = 1; align <= 2048; align *= 2) {
        check_and_free(aligned_alloc(align, 3 * align), align, 3 * align);
        check_and_free(memalign(align, 37), align, 37);
        void *block = NULL;
        CHECK(posix_memalign(&block, align, 37) == (align < sizeof(void *) ? EINVAL : 0));
        if (block != NULL) check_and_free(block, align, 37);
    }
    check_and_free(valloc(10), 4096, 10);
    check_and_free(pvalloc(10), 4096, 4096);
    free_sized(malloc(10), 10);
    free_aligned_sized(aligned_alloc(64, 64), 64, 64);
    free(NULL);
    CHECK(malloc_usable_size(NULL) == 0);
}

static void calloc_clears_a_used_block(void) {
    check_and_free(malloc(60), 1, 60);
    unsigned char *block = calloc(20, 3);
    CHECK(block != NULL);
    for (size_t i = 0; i < 60; i++) CHECK(block[i] == 0);
    free(block);
}

static void realloc_keeps_the_contents(void) {
    char *text = realloc(NULL, 6);
    CHECK(text != NULL);
    strcpy(text, "hello");
    for (size_t count = 1; count < 500; count *= 3) {
        char *grown = reallocarray(text, count, 7);
        CHECK(grown != NULL && strcmp(grown, "hello") == 0);
        CHECK(malloc_usable_size(grown) >= count * 7);
        text = grown;
    }
    CHECK_NULL(realloc(text, most), ENOMEM);
    CHECK_NULL(realloc(text, most / 4), ENOMEM);
    CHECK_NULL(reallocarray(text, most / 2 + 2, 2), ENOMEM);
    CHECK(strcmp(text, "hello") == 0);
    CHECK_NULL(realloc(text, 0), 0);
    CHECK_NULL(reallocf(malloc(10), most), ENOMEM);
}

static void failures_name_their_cause(void) {
    for (size_t less = 0; less < 100; less++) {
        CHECK_NULL(malloc(most - less), ENOMEM);
        CHECK_NULL(malloc(most / 2 - less), ENOMEM);
    }
    CHECK_NULL(calloc(most / 2 + 2, 2), ENOMEM);
    CHECK_NULL(pvalloc(most), ENOMEM);
    CHECK_NULL(memalign(most / 2 + 1, 1), ENOMEM);
    CHECK_NULL(aligned_alloc(odd, 48), EINVAL);
#ifdef __linux__
    check_and_free(memalign(odd, 48), 32, 48);
#else
    CHECK_NULL(memalign(odd, 48), EINVAL);
#endif

    void *untouched = &untouched;
    errno = 0;
    CHECK(posix_memalign(&untouched, 0, 8) == EINVAL);
    CHECK(posix_memalign(&untouched, odd, 8) == EINVAL);
    CHECK(posix_memalign(&untouched, 64, most / 4) == ENOMEM);
    CHECK(untouched == &untouched && errno == 0);
}

static void the_c_library_uses_the_same_heap(void) {
    size_t before = used();
    char *copy = strdup("one heap");
    CHECK(copy != NULL && malloc_usable_size(copy) >= 9);
    CHECK(used() == before + malloc_usable_size(copy));
    struct mallinfo info = mallinfo();
    CHECK(info.arena == info.uordblks + info.fordblks && info.ordblks > 0);
    free(copy);
#ifndef __linux__
    CHECK(malloc_trim(0) == 0);
    mstats("links no second allocator");
#endif
}

void check_rules(void) {
    size_t before = used();
    sizes_and_alignments();
    calloc_clears_a_used_block();
    realloc_keeps_the_contents();
    failures_name_their_cause();
    the_c_library_uses_the_same_heap();
    CHECK(used() == before);
}
