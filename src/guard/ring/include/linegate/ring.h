/* How a policy or a driver in another process talks to `linegate-guard run`, through shared memory.
 *
 * A policy opens FOLDER/policy and sends commands. A driver opens FOLDER/driver and sends measured state.
 * Both read the state that the guard last used and the safe command that it sent.
 * One thread may send and one may read. Only opening, closing and waiting make a system call.
 * Times are nanoseconds of CLOCK_MONOTONIC. */
#ifndef LINEGATE_RING_H
#define LINEGATE_RING_H

#include <stdint.h>

#define LG_RING_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef struct lg_ring lg_ring;

typedef struct lg_ring_info {
  int64_t period_ns;
  uint32_t width;    /* The numbers in one row that this end sends. */
  uint32_t rows_max; /* A policy may send a chunk of this many rows. */
  uint32_t state_width;
  uint32_t sent_width;
  const char* names;      /* Of a row's numbers, one on each line. */
  const char* sent_names; /* Of a safe command's numbers, likewise. */
} lg_ring_info;

typedef struct lg_ring_cycle {
  int64_t time_ns; /* A driver must stop by itself when this grows old: the guard may have been killed. */
  int32_t verdict; /* As in linegate/guard.h, and so are the next two. */
  int32_t cause;
  int32_t brakes;
  int32_t reserved;
} lg_ring_cycle;

/* Null with errno set on failure. */
LG_RING_API lg_ring* lg_ring_open(const char* path);
LG_RING_API void lg_ring_close(lg_ring* ring);
LG_RING_API const lg_ring_info* lg_ring_describe(const lg_ring* ring);

/* Room in the shared memory for `rows_max` rows. Fill it, then publish. */
LG_RING_API double* lg_ring_claim(lg_ring* ring);
/* `time_ns` is when the state was measured, or the time of the first row; 0 means now.
 * The rows of a chunk are one command period apart. */
LG_RING_API void lg_ring_publish(lg_ring* ring, uint32_t rows, int64_t time_ns);

/* Copies the newest cycle, waiting up to `timeout_ns` for one that has not been read.
 * Returns 1, or 0 if there is none, or -1 once the guard has exited. The arrays count only after 1. */
LG_RING_API int lg_ring_read(lg_ring* ring, int64_t timeout_ns, lg_ring_cycle* cycle, double* state, double* sent);

#ifdef __cplusplus
}
#endif
#endif
