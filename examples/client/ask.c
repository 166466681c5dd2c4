/* Sends one chat request through a gate, and prints the reply as it arrives: LINEGATE_KEY=... ask URL BODY */

#include <linegate_client.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int print(void* out, const linegate_reply* head, const char* bytes, size_t size) {
  (void)head;
  return fwrite(bytes, 1, size, out) != size || fflush(out) != 0;
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const linegate_client_options options = {.size = sizeof options, .url = argv[1], .key = getenv("LINEGATE_KEY")};
  const char* body = argv[2];
  char stamp[LINEGATE_STAMP_SIZE];
  linegate_reply reply;

  /* A program that runs for longer need not wait for the pack, and only one with its own HTTP asks for the stamp. */
  linegate_client* client = linegate_client_open(&options);
  const int failed = !client || linegate_client_refresh(client) ||
                     linegate_client_stamp(client, "/chat/completions", body, strlen(body), stamp) ||
                     linegate_client_send(client, "/chat/completions", body, strlen(body), print, stdout, &reply);
  if (failed) {
    fprintf(stderr, "%s\n", linegate_client_error());
  } else {
    fprintf(stderr, "%s\n%d, line %c, route %s\n", stamp, reply.status, reply.line ? reply.line : '-', reply.route);
  }
  linegate_client_close(client);
  return failed || reply.status != 200;
}
