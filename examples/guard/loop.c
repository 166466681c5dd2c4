/* A control loop in C. The policy asks for a jump, and later sends a NaN.
 *
 *   build/examples/guard_c_example examples/guard/arm.yaml
 */
#include <linegate/guard.h>
#include <math.h>
#include <stdio.h>

enum { joints = 6 };

int main(int argc, char** argv) {
  double position[joints] = {0};
  lg_guard_error error;
  lg_guard_config* config = lg_guard_config_load(argc > 1 ? argv[1] : "examples/guard/arm.yaml", &error);
  lg_guard* guard = config ? lg_guard_create(config, position, joints, &error) : NULL;
  const int64_t period = config ? lg_guard_period_ns(config) : 0;
  lg_guard_config_free(config);
  if (!guard) {
    fprintf(stderr, "%s\n", error.message);
    return 2;
  }

  int32_t last_verdict = -1;
  for (int64_t cycle = 0; cycle < 1500; ++cycle) {
    const int64_t now = cycle * period;
    const double target[joints] = {cycle < 1200 ? 1.0 : NAN, 0.5};
    const lg_guard_command command = {target, joints, now};
    const lg_guard_state state = {position, NULL, joints, now};
    /* A real loop sends the safe command to the motors. Here the robot simply arrives. */
    const lg_guard_result result = lg_guard_step(guard, cycle % 33 == 0 ? &command : NULL, &state, now, position);
    if (result.verdict != last_verdict) {
      printf("%.3f s: %s (%s) at %.3f rad\n", (double)now / 1e9, lg_guard_verdict_name(result.verdict),
             lg_guard_cause_name(result.cause), position[0]);
    }
    last_verdict = result.verdict;
  }
  lg_guard_destroy(guard);
  return 0;
}
