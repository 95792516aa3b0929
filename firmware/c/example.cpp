// C++ on the heap: a constructor that allocates before main, and a failure that throws.

#include <tensorheap.h>

#include <cstdint>
#include <memory>
#include <new>
#include <string>

#include "check.h"

static const std::string early(100, 'x');

struct alignas(256) Aligned {};

#if TENSORHEAP_OWNERS > 0
size_t tensorheap_current_owner() { return 0; }
#endif

int main() {
    const auto at_start = tensorheap_get_stats();
    CHECK(at_start.failures == 0 && at_start.used > early.size());

    // With the last byte gone, the exception needs the reserve that libstdc++ took before main.
    void **last = nullptr;
    try {
        for (;;) last = new void *(last);
    } catch (const std::bad_alloc &) {
        CHECK(tensorheap_get_stats().largest_free == 0);
    }
    while (last != nullptr) last = static_cast<void **>(*std::unique_ptr<void *>(last));

    CHECK(reinterpret_cast<std::uintptr_t>(std::make_unique<Aligned>().get()) % alignof(Aligned) == 0);
    CHECK(tensorheap_get_stats().used == at_start.used && tensorheap_check() == TENSORHEAP_OK);
    puts("passed");
}
