#ifndef LINEGATE_CLIENT_H
#define LINEGATE_CLIENT_H

#include <stddef.h>

/* Stamps one agent's requests to one Linegate gate. Any thread may call. After a fork, the child opens its own. */

#define LINEGATE_CLIENT_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef struct linegate_client linegate_client;

/* Zero it, and set `size`, `url` and `key`. Each other member has a default when it is zero. */
typedef struct linegate_client_options {
  size_t size;                 /* sizeof(linegate_client_options), so that later versions can add members. */
  const char* url;             /* Ends in /v1. */
  const char* key;             /* The agent's. */
  const char* public_key_file; /* The gate's pack-key.pub. With it, a pack from any other signer is refused. */
  const char* ca_file;         /* The authorities to trust for https. */
  const char* cache_file;      /* Where the pack is kept between runs. */
  unsigned refresh_s;          /* How often the gate is asked for news: 60. */
  unsigned timeout_s;          /* For a request with no byte moving: 600. */
  int answer_locally;          /* Whether a fresh template answers `linegate_client_send` with no network. */
  size_t direct_bytes;         /* A body this large goes straight to a node: 1 MiB. SIZE_MAX is never. */
} linegate_client_options;

typedef struct linegate_reply {
  int status;
  unsigned retry_after_s; /* 0 when the gate gave none. */
  char line;              /* 'A', 'B', 'C', or 0. */
  char route[129];        /* These two are empty where they do not apply. */
  char request_id[33];
} linegate_reply;

/* Takes each piece of a reply's body as it arrives. Returns 0 to go on. */
typedef int (*linegate_on_bytes)(void* context, const linegate_reply* head, const char* bytes, size_t size);

/* Why this thread's last call failed. It lasts until this thread's next failure. */
LINEGATE_CLIENT_API const char* linegate_client_error(void);

/* Waits for no network: the pack arrives in the background. Returns null on failure. */
LINEGATE_CLIENT_API linegate_client* linegate_client_open(const linegate_client_options* options);
LINEGATE_CLIENT_API void linegate_client_close(linegate_client* client);

/* The rest return 0, or -1 on failure. `path` is what follows /v1, such as "/chat/completions". */

/* Asks the gate for its pack and templates now, and waits. */
LINEGATE_CLIENT_API int linegate_client_refresh(linegate_client* client);

/* Writes the value of Linegate-Stamp for exactly these bytes, with a closing NUL. It is empty for a path that takes
   no prompt. It never waits for the network. */
#define LINEGATE_STAMP_SIZE 640
LINEGATE_CLIENT_API int linegate_client_stamp(linegate_client* client, const char* path, const char* body, size_t size,
                                              char stamp[LINEGATE_STAMP_SIZE]);

/* Stamps and sends a request, and blocks until its reply has ended. Any status is a success. */
LINEGATE_CLIENT_API int linegate_client_send(linegate_client* client, const char* path, const char* body, size_t size,
                                             linegate_on_bytes on_bytes, void* context, linegate_reply* reply);

#ifdef __cplusplus
}
#endif

#endif
