// A strict plugin in a process that is one rank of several. It has one device. To run a program for
// several, it gets the other ranks' inputs through files, and computes every replica itself.
//   STRICT_JOB   the folder for those files. Without it, no process counts as a rank
//   STRICT_DOOM  once this is set, the rank dies as it starts such a program
#ifndef STRICT_JOB_H
#define STRICT_JOB_H

#include <pjrt_c_api.h>
#include <stdbool.h>

enum { MOST_RANKS = 8 };

// Zeroed, it is no rank's.
typedef struct seat {
    long rank, size, chip;
} seat;

// The only number in a variable, or -1.
long number_in(const char *variable);
// How many items a variable lists, with commas between them.
int count_in(const char *variable);

// Gives why the rank cannot have its chip, or NULL.
const char *take_chip(const seat *own);
// Ranks and devices are numbered in opposite orders, so that neither can pass for the other.
long device_of(const seat *own);
// For an executable of any number of replicas.
PJRT_Error *execute_in_job(const PJRT_Api *real, PJRT_Client *client, PJRT_Device *own,
                           PJRT_LoadedExecutable_Execute_Args *args);

#endif
