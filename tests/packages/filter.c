/* filter CONFIG: runs rows of doubles through the guard, from zero, and writes each step's numbers as they are. */
#include <linegate/guard.h>
#include <stdio.h>

static int print(void* context, size_t step, size_t steps, double seconds, const double* safe, lg_guard_result result) {
  (void)step, (void)steps, (void)seconds;
  const size_t count = lg_guard_output_count(context);
  const double cause = result.cause;
  return fwrite(safe, sizeof *safe, count, stdout) == count && fwrite(&cause, sizeof cause, 1, stdout) == 1;
}

int main(int argc, char** argv) {
  enum { rows_max = 4096, width_max = 64 };
  static double seconds[rows_max], commands[rows_max * width_max], start[width_max];
  lg_guard_error error = {"usage: filter CONFIG"};
  lg_guard_config* config = argc == 2 ? lg_guard_config_load(argv[1], &error) : NULL;
  if (config) {
    const size_t rows = fread(commands, sizeof(double) * lg_guard_input_count(config), rows_max, stdin);
    for (size_t i = 0; i < rows; ++i) seconds[i] = (double)i * ((double)lg_guard_command_period_ns(config) / 1e9);
    if (lg_guard_filter(config, seconds, commands, rows, start, lg_guard_output_count(config), print, config, &error)) {
      return 0;
    }
  }
  fprintf(stderr, "%s\n", error.message);
  return 2;
}
