/* Alone in its file, so that only a reference to the hook links it from an archive. */

extern int hook_calls;

void vApplicationMallocFailedHook(void) { hook_calls++; }
