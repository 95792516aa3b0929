/* Prints results and costs that must be the same with tensorheap and without it. */

#define _GNU_SOURCE
#include <errno.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "check.h"

#define SYSTICK_CONTROL (*(volatile uint32_t *)0xe000e010)
#define SYSTICK_RELOAD (*(volatile uint32_t *)0xe000e014)
#define SYSTICK_VALUE (*(volatile uint32_t *)0xe000e018)

/* QEMU runs an instruction in 128 ns, and the timer ticks in 40. */
enum { TURNS = 10, TICKS_PER_10_INSTRUCTIONS = 32, TICKS = 0xffffff };

#define SHOW(result, statement)                                                     \
    do {                                                                            \
        uint32_t before = SYSTICK_VALUE;                                            \
        for (int turn = 0; turn < TURNS; turn++) statement;                         \
        show(#statement, (before - SYSTICK_VALUE) & TICKS, &result, sizeof result); \
    } while (0)

static void show(const char *statement, uint32_t ticks, const volatile void *result, size_t size) {
    printf("%s: %u instructions, ", statement, (unsigned)(ticks + 1) / TICKS_PER_10_INSTRUCTIONS);
    for (size_t i = 0; i < size; i++) printf("%02x", ((const volatile uint8_t *)result)[i]);
    puts("");
}

static volatile double angle = 1.2345, wide;
static volatile float narrow;
static volatile uint64_t dividend = UINT64_C(1) << 50, divisor = 1000003, quotient;
static _Alignas(8) char from[1024], to[1024];

int main(void) {
    /* It links an allocator without naming one. */
    char *text = strdup("some bytes");
    CHECK(text != NULL);
    strcpy(from, text);
    free(text);

    SYSTICK_RELOAD = TICKS;
    SYSTICK_CONTROL = 5;
    while (SYSTICK_VALUE == 0) {}
    SHOW(wide, wide = sin(angle));
    SHOW(narrow, narrow = sinf((float)angle));
    SHOW(wide, wide = angle + angle);
    SHOW(wide, wide = 1 / angle);
    SHOW(quotient, quotient = dividend / divisor);
    SHOW(to[0], memcpy(to, from, sizeof to));
    errno = 0;
    narrow = expf((float)angle * 1000);
    printf("errno %d\npassed\n", errno);
    return 0;
}
