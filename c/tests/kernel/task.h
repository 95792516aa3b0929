/* Stands in for the kernel's header. */

extern void *current_task;

#define taskSCHEDULER_NOT_STARTED 0
#define xTaskGetSchedulerState() (current_task != NULL)
#define xTaskGetCurrentTaskHandle() current_task
