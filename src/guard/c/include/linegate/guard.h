/* Linegate's guard: it stands between a policy and a robot's motors, and makes every command safe to send.
 *
 * Arrays stay the caller's: they are read in place, and no pointer to them is kept. Units are radians or metres,
 * newtons and seconds; times are nanoseconds on one monotonic clock, which may be simulated. One thread at a time may
 * use a guard; a configuration may be shared freely. Within ABI version 1, these structures and numbers do not change.
 */
#ifndef LINEGATE_GUARD_H
#define LINEGATE_GUARD_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define LG_GUARD_ABI_VERSION 1

typedef struct lg_guard_config lg_guard_config;
typedef struct lg_guard lg_guard;

enum { LG_GUARD_PASS = 0, LG_GUARD_LIMITED = 1, LG_GUARD_STOP = 2 };

typedef struct lg_guard_command {
  const double* values; /* One row of inputs, or a chunk of up to 128 rows a command period apart. */
  size_t count;         /* Of numbers. Zero when there is no new command. */
  int64_t stamp_ns;     /* When the policy made it; for a chunk, the time of its first row. */
} lg_guard_command;

typedef struct lg_guard_state {
  const double* position;
  const double* velocity; /* May be NULL, except in torque mode. */
  size_t count;           /* Of numbers in each. */
  int64_t stamp_ns;
} lg_guard_state;

typedef struct lg_guard_result {
  int32_t verdict;
  int32_t cause;
  int32_t joint;  /* The output that the cause concerns, or -1. */
  int32_t brakes; /* Not zero when the guard cannot hold the robot: engage its brakes. */
} lg_guard_result;

/* An arm, a gripper or a chassis, and its place among the inputs and the outputs. The strings live as long as the
 * configuration. */
typedef struct lg_guard_group {
  const char* name; /* Empty in a configuration without `groups`. */
  const char* type; /* "arm", "gripper" or "chassis". */
  const char* mode; /* As configured; empty for a chassis. */
  size_t first_input, inputs, first_output, outputs;
} lg_guard_group;

/* Why a call failed, for a person. Wherever one is taken, it may be NULL. */
typedef struct lg_guard_error {
  char message[1024];
} lg_guard_error;

int lg_guard_abi_version(void);
/* NULL for a number that names nothing. */
const char* lg_guard_verdict_name(int32_t verdict);
const char* lg_guard_cause_name(int32_t cause);

/* Reads a YAML file and the URDF that it names. NULL on failure. */
lg_guard_config* lg_guard_config_load(const char* path, lg_guard_error* error);
/* Guards made from it stay valid. */
void lg_guard_config_free(lg_guard_config* config);

/* Inputs are the numbers in a row of a command; outputs, those in a state and in what is sent. */
size_t lg_guard_input_count(const lg_guard_config* config);
size_t lg_guard_output_count(const lg_guard_config* config);
/* NULL past the end. A name lives as long as its configuration. */
const char* lg_guard_input_name(const lg_guard_config* config, size_t index);
const char* lg_guard_output_name(const lg_guard_config* config, size_t index);
int64_t lg_guard_period_ns(const lg_guard_config* config);
int64_t lg_guard_command_period_ns(const lg_guard_config* config);

size_t lg_guard_group_count(const lg_guard_config* config);
/* Returns 0 past the end. */
int lg_guard_group_at(const lg_guard_config* config, size_t index, lg_guard_group* group);
/* Writes the position, velocity or torque limits, by the mode, of what is sent to one of a group's joints. Returns 0
 * if the group is not an arm, or has no such joint. */
int lg_guard_joint_range(const lg_guard_config* config, size_t group, size_t joint, double* low, double* high);

/* The guard's model of an arm with n outputs, at a position, velocity and acceleration of n numbers each. Writes, by
 * rows, the tip's 4 x 4 pose and 6 x n Jacobian in the base frame, and n torques. Returns 0 if it is not one arm. */
int lg_guard_model(const lg_guard_config* config, const double* position, const double* velocity,
                   const double* acceleration, double* pose, double* jacobian, double* torque);
/* The same for one group, whose outputs are the n. Returns 0 if that is not an arm. */
int lg_guard_group_model(const lg_guard_config* config, size_t index, const double* position, const double* velocity,
                         const double* acceleration, double* pose, double* jacobian, double* torque);

/* A guard for a robot that is at rest at `start`. NULL on failure. */
lg_guard* lg_guard_create(const lg_guard_config* config, const double* start, size_t count, lg_guard_error* error);
void lg_guard_destroy(lg_guard* guard);

/* Call it once a period. It always writes one safe number for each output to `safe`, which may be the command's own
 * array. `command` is NULL when there is no new one. It does not allocate, lock or make a system call. */
lg_guard_result lg_guard_step(lg_guard* guard, const lg_guard_command* command, const lg_guard_state* state,
                              int64_t now_ns, double* safe);

/* Latches a stop, which the next steps carry out. */
void lg_guard_stop(lg_guard* guard);
/* Clears a stop and starts again from `position`. Returns 0, with no change, if the robot is not yet at rest or
 * `position` is not one. */
int lg_guard_reset(lg_guard* guard, const double* position, size_t count);

/* Called for each step of `lg_guard_filter`, which has `steps` in all. Return 0 to end it early. */
typedef int (*lg_guard_receiver)(void* context, size_t step, size_t steps, double seconds, const double* safe,
                                 lg_guard_result result);

/* Runs `rows` recorded commands, at increasing `seconds`, on a robot that does just what it is sent. If every arm is in
 * position mode `start_count` may be zero, to start at the first row. Returns 0 on failure, before any step. */
int lg_guard_filter(const lg_guard_config* config, const double* seconds, const double* commands, size_t rows,
                    const double* start, size_t start_count, lg_guard_receiver receive, void* context,
                    lg_guard_error* error);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
