#include "job.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_BUFFERS = 64, PATH_BYTES = 4096 };

// Calls the real plugin, with these fields set, and gives the arguments back.
#define CALL(Name, ...)                                                                            \
    __extension__({                                                                                \
        PJRT_##Name##_Args made = {.struct_size = PJRT_##Name##_Args_STRUCT_SIZE, __VA_ARGS__};    \
        if (real->PJRT_##Name(&made)) abort();                                                     \
        made;                                                                                      \
    })

long number_in(const char *variable) {
    const char *text = getenv(variable);
    char *end = NULL;
    long number = text && *text ? strtol(text, &end, 10) : -1;
    return end && !*end ? number : -1;
}

int count_in(const char *variable) {
    int count = 0;
    for (const char *text = getenv(variable); text; text = strchr(text + 1, ','))
        count++;
    return count;
}

const char *take_chip(const seat *own) {
    if (own->chip < 0) return "a rank must see one chip";
    if (own->rank < 0 || own->rank >= own->size || own->size > MOST_RANKS) return "no such rank";
    if (own->size == 1) return NULL;
    char path[PATH_BYTES];
    (void)snprintf(path, sizeof path, "%s/chip-%ld", getenv("STRICT_JOB"), own->chip);
    int file = open(path, O_CREAT | O_EXCL | O_WRONLY, 0600);
    return file >= 0 && close(file) == 0 ? NULL : "another process has the chip";
}

long device_of(const seat *own) { return own->size - 1 - own->rank; }

static int id_of(const PJRT_Api *real, PJRT_Device *device) {
    PJRT_DeviceDescription *description =
        CALL(Device_GetDescription, .device = device).device_description;
    return CALL(DeviceDescription_Id, .device_description = description).id;
}

static void name_message(char *path, int from, int to, int number) {
    (void)snprintf(path, PATH_BYTES, "%s/%d-to-%d-%d", getenv("STRICT_JOB"), from, to, number);
}

static void await(const PJRT_Api *real, PJRT_Event *event) {
    CALL(Event_Await, .event = event);
    CALL(Event_Destroy, .event = event);
}

static size_t bytes_of(const PJRT_Api *real, PJRT_Buffer *buffer) {
    return CALL(Buffer_ToHostBuffer, .src = buffer).dst_size;
}

static void send(const PJRT_Api *real, const PJRT_LoadedExecutable_Execute_Args *args,
                 const char *path) {
    char partial[PATH_BYTES + 8];
    (void)snprintf(partial, sizeof partial, "%s.part", path);
    FILE *file = fopen(partial, "w");
    for (size_t i = 0; file && i < args->num_args; i++) {
        PJRT_Buffer *buffer = args->argument_lists[0][i];
        size_t bytes = bytes_of(real, buffer);
        void *data = malloc(bytes);
        await(real, CALL(Buffer_ToHostBuffer, .src = buffer, .dst = data, .dst_size = bytes).event);
        if (fwrite(data, bytes, 1, file) != 1) abort();
        free(data);
    }
    if (!file || fclose(file) != 0 || rename(partial, path) != 0) abort();
}

// As a chip does, it waits for ever for a rank that has died.
static void receive(const PJRT_Api *real, PJRT_Client *client, PJRT_Device *device,
                    const PJRT_LoadedExecutable_Execute_Args *args, const char *path,
                    PJRT_Buffer **inputs) {
    FILE *file;
    while (!(file = fopen(path, "r")))
        usleep(1000);
    for (size_t i = 0; i < args->num_args; i++) {
        PJRT_Buffer *like = args->argument_lists[0][i];
        PJRT_Buffer_Dimensions_Args shape = CALL(Buffer_Dimensions, .buffer = like);
        PJRT_Buffer_Type type = CALL(Buffer_ElementType, .buffer = like).type;
        size_t bytes = bytes_of(real, like);
        void *data = malloc(bytes);
        if (!data || fread(data, bytes, 1, file) != 1) abort();
        PJRT_Client_BufferFromHostBuffer_Args upload =
            CALL(Client_BufferFromHostBuffer, .client = client, .data = data, .type = type,
                 .dims = shape.dims, .num_dims = shape.num_dims, .device = device);
        await(real, upload.done_with_host_buffer);
        inputs[i] = upload.buffer;
        free(data);
    }
    (void)fclose(file);
}

PJRT_Error *execute_in_job(const PJRT_Api *real, PJRT_Client *client, PJRT_Device *own,
                           PJRT_LoadedExecutable_Execute_Args *args) {
    static int counts[MOST_RANKS]; // of the messages to and from each device
    PJRT_LoadedExecutable_AddressableDevices_Args replicas =
        CALL(LoadedExecutable_AddressableDevices, .executable = args->executable);
    PJRT_Device *const *devices = replicas.addressable_devices;
    size_t count = replicas.num_addressable_devices;
    if (count == 1) return real->PJRT_LoadedExecutable_Execute(args);
    if (getenv("STRICT_DOOM")) {
        sleep(1); // so that the others have started
        (void)raise(SIGKILL);
    }
    if (args->num_devices != 1 || args->num_args > MOST_BUFFERS) abort();

    PJRT_Buffer *inputs[MOST_RANKS][MOST_BUFFERS] = {0}, *outputs[MOST_RANKS][MOST_BUFFERS] = {0};
    PJRT_Buffer *const *input_lists[MOST_RANKS], **output_lists[MOST_RANKS];
    PJRT_Event *events[MOST_RANKS] = {0};
    char path[PATH_BYTES];
    for (size_t i = 0; i < count; i++) {
        name_message(path, id_of(real, own), id_of(real, devices[i]),
                     counts[id_of(real, devices[i])]);
        if (devices[i] != own) send(real, args, path);
    }
    for (size_t i = 0; i < count; i++) {
        int other = id_of(real, devices[i]);
        name_message(path, other, id_of(real, own), counts[other]++);
        if (devices[i] != own) receive(real, client, devices[i], args, path, inputs[i]);
        input_lists[i] = devices[i] == own ? args->argument_lists[0] : inputs[i];
        output_lists[i] = devices[i] == own ? args->output_lists[0] : outputs[i];
    }
    CALL(LoadedExecutable_Execute, .executable = args->executable, .options = args->options,
         .argument_lists = input_lists, .num_devices = count, .num_args = args->num_args,
         .output_lists = output_lists, .device_complete_events = events);
    for (size_t i = 0; i < count; i++) {
        if (devices[i] == own)
            args->device_complete_events[0] = events[i];
        else
            await(real, events[i]);
        for (int j = 0; j < MOST_BUFFERS; j++) {
            if (inputs[i][j]) CALL(Buffer_Destroy, .buffer = inputs[i][j]);
            if (outputs[i][j]) CALL(Buffer_Destroy, .buffer = outputs[i][j]);
        }
    }
    return NULL;
}
