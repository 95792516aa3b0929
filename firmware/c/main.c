/* A main loop and an interrupt that trade blocks from malloc, beside a Rust Vec in the same heap. */

#define _GNU_SOURCE
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "check.h"
#include "kernel/FreeRTOS.h"

void rust_grow_vec(uint32_t seed, void (*between)(void));
bool rust_heap_contains(const void *pointer);
size_t rust_check_heap(void);

#ifdef __PICOLIBC__
void tensorheap_set_errno(int code) { errno = code; }
#endif

enum { INTERRUPTS = 20000, MAILBOXES = 16, SYSTICK_VECTOR = 15 };

#define SYSTICK_CONTROL (*(volatile uint32_t *)0xe000e010)
#define SYSTICK_RELOAD (*(volatile uint32_t *)0xe000e014)
#define VECTOR_TABLE (*(volatile uintptr_t *)0xe000ed08)

/* Each holds null, or a string of one repeated letter, whose length follows from the letter. */
static char *_Atomic mailboxes[MAILBOXES];

static atomic_uint interrupts, interrupted_calls;
static atomic_bool is_in_call;

static uint32_t below(uint32_t *state, uint32_t limit) {
    *state = *state * 1664525 + 1013904223;
    return (*state >> 8) % limit;
}

static size_t length_of(char letter) { return 1 + 11 * (size_t)(letter - 'a'); }

static char *new_text(char letter) {
    char *text = malloc(length_of(letter) + 1);
    CHECK(text != NULL);
    memset(text, letter, length_of(letter));
    text[length_of(letter)] = '\0';
    return text;
}

static void check_text(const char *text) {
    const char letter[] = {text[0], '\0'};
    CHECK(rust_heap_contains(text));
    CHECK(strspn(text, letter) == length_of(text[0]) && text[length_of(text[0])] == '\0');
}

/* Leaves `text` in a mailbox, and frees what was there. */
static void trade(size_t mailbox, char *text) {
    char *old = atomic_exchange(&mailboxes[mailbox], text);
    if (old != NULL) check_text(old);
    free(old);
}

static void on_systick(void) {
    static uint32_t random = 1;
    interrupts++;
    interrupted_calls += is_in_call;
    trade(below(&random, MAILBOXES), new_text('a' + below(&random, 26)));
    SYSTICK_RELOAD = 8000 + below(&random, 8000);
}

static void main_round(void) {
    static uint32_t random = 2;
    char *text = new_text('a' + below(&random, 26));
    is_in_call = true;
    char *copy = strdup(text);
    free(text);
    is_in_call = false;
    CHECK(copy != NULL);
    trade(below(&random, MAILBOXES), copy);
}

static void start_systick(void) {
    static _Alignas(256) void (*volatile vectors[SYSTICK_VECTOR + 1])(void);
    vectors[SYSTICK_VECTOR] = on_systick;
    VECTOR_TABLE = (uintptr_t)vectors;
    SYSTICK_RELOAD = 8000;
    SYSTICK_CONTROL = 7;
}

static int hook_calls;

void vApplicationMallocFailedHook(void) { hook_calls++; }

/* These come straight from export_freertos_heap!. */
static void check_freertos(void) {
    size_t before = xPortGetFreeHeapSize();
    char *block = pvPortCalloc(8, 8);
    CHECK(rust_heap_contains(block) && block[63] == 0 && xPortGetFreeHeapSize() == before - 64);
    vPortFree(block);
    CHECK(xPortGetFreeHeapSize() == before);
    CHECK(pvPortCalloc(SIZE_MAX / 2 + 2, 2) == NULL && hook_calls == 0);
    CHECK(pvPortMalloc(0) == NULL && pvPortMalloc(before + 1) == NULL && hook_calls == 2);
}

int main(void) {
    /* newlib allocates its streams here, and keeps them. */
    printf("checking the rules\n");
    check_rules();
    check_freertos();
    size_t before = rust_check_heap();

    start_systick();
    for (uint32_t round = 0; interrupts < INTERRUPTS; round++) {
        rust_grow_vec(round, main_round);
        if (round % 2048 == 0) printf("round %lu\n", (unsigned long)round);
    }
    SYSTICK_CONTROL = 0;

    for (size_t mailbox = 0; mailbox < MAILBOXES; mailbox++) trade(mailbox, NULL);
    printf("%u of %u interrupts came inside strdup or free\n", interrupted_calls, interrupts);
    CHECK(interrupted_calls > INTERRUPTS / 20);
    CHECK(rust_check_heap() == before);
    puts("passed");
    return 0;
}
