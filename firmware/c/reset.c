/* The start of the vector table, which picolibc's start-up code has and newlib's has not. */

void _start(void);

__attribute__((section(".vectors"), used)) const struct {
    void *stack;
    void (*start)(void);
} vectors = {(void *)0x20010000, _start};
