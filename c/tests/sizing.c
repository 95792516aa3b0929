/* The header's sizing macros against the library, on the host or in QEMU. */

#include <tensorheap.h>

#include "check.h"

#if TENSORHEAP_OWNERS > 0
size_t tensorheap_current_owner(void) { return 0; }
#endif

_Static_assert(TENSORHEAP_ROOM(20000, 1536, 4) == 42288 + 64 * TENSORHEAP_GRANULE, "the recipe");

/* The regions are at addresses that nothing touches, as their tables lie elsewhere. */
int main(void) {
    enum { MOST = 12 << 20 };
#ifdef __linux__
    char *tables = malloc(MOST);
#else
    char *tables = (char *)0x21000000; /* The board's 16 MiB of PSRAM. */
#endif
    uintptr_t address = 0x60000000;
    for (size_t size = 64; size < MOST; address += size, size = (size + size / 2) / 32 * 32) {
        size_t length = TENSORHEAP_BOOKKEEPING_SIZE(size);
        CHECK(tensorheap_add_region_with((void *)address, size, TENSORHEAP_KIND(5) | TENSORHEAP_RESERVED,
                                         tables, length) == TENSORHEAP_OK);
        tables += length;
    }
    puts("passed");
    return 0;
}
