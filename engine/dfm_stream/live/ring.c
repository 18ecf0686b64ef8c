/* A lock-free ring of audio frames for one producer and one consumer, and the two PortAudio callbacks.
 * The callbacks never lock, allocate or enter Python. */

#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if defined(_WIN32)
#include <windows.h>
typedef HANDLE Bell;
static void bell_open(Bell *bell) { *bell = CreateEventW(NULL, FALSE, FALSE, NULL); }
static void bell_close(Bell *bell) { CloseHandle(*bell); }
static void bell_ring(Bell *bell) { SetEvent(*bell); }
static void bell_wait(Bell *bell) { WaitForSingleObject(*bell, INFINITE); }
static void nap(void) { SwitchToThread(); }
static int64_t now_ns(void) {
    LARGE_INTEGER ticks, per_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&per_second);
    return (int64_t)(1e9 * ticks.QuadPart / per_second.QuadPart);
}
#else
#include <time.h>
static void nap(void) { nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL); }
static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}
#if defined(__APPLE__)
#include <dispatch/dispatch.h>
typedef dispatch_semaphore_t Bell;
static void bell_open(Bell *bell) { *bell = dispatch_semaphore_create(0); }
static void bell_close(Bell *bell) { dispatch_release(*bell); }
static void bell_ring(Bell *bell) { dispatch_semaphore_signal(*bell); }
static void bell_wait(Bell *bell) { dispatch_semaphore_wait(*bell, DISPATCH_TIME_FOREVER); }
#else
#include <semaphore.h>
typedef sem_t Bell;
static void bell_open(Bell *bell) { sem_init(bell, 0, 0); }
static void bell_close(Bell *bell) { sem_destroy(bell); }
static void bell_ring(Bell *bell) { sem_post(bell); }
static void bell_wait(Bell *bell) { sem_wait(bell); }
#endif
#endif

/* From portaudio.h, which is not needed to build this. */
enum { PA_CONTINUE = 0, PA_INPUT_OVERFLOW = 2, PA_OUTPUT_UNDERFLOW = 4 };

typedef struct {
    int64_t capacity, channels;
    /* Frames since the start. Only the producer moves `written`, and only the consumer `read`. */
    _Atomic int64_t written, read;
    /* Callbacks that found the ring full or empty, and glitches that PortAudio reported. */
    _Atomic int64_t shortfalls, device_glitches;
    _Atomic int64_t played_at_ns;
    /* How long playback may wait for a late block, and whether its last callback had all that it needed. */
    int64_t patience_ns;
    int flowing;
    atomic_bool closed;
    Bell bell;
    float samples[];
} Ring;

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

Ring *ring_new(int64_t capacity, int64_t channels) {
    Ring *ring = calloc(1, sizeof(Ring) + capacity * channels * sizeof(float));
    if (ring) {
        ring->capacity = capacity;
        ring->channels = channels;
        bell_open(&ring->bell);
    }
    return ring;
}

void ring_free(Ring *ring) {
    bell_close(&ring->bell);
    free(ring);
}

void ring_set_patience(Ring *ring, int64_t ns) { ring->patience_ns = ns; }

int64_t ring_fill(Ring *ring) { return ring->written - ring->read; }
int64_t ring_shortfalls(Ring *ring) { return ring->shortfalls; }
int64_t ring_device_glitches(Ring *ring) { return ring->device_glitches; }

/* Negative until the playback callback has run. */
int64_t ring_ns_since_played(Ring *ring) {
    int64_t played_at = ring->played_at_ns;
    return played_at ? now_ns() - played_at : -1;
}

/* Both return how many frames they moved, which is fewer than asked when the ring is full or empty. */
int64_t ring_write(Ring *ring, const float *source, int64_t frames) {
    frames = smaller(frames, ring->capacity - ring_fill(ring));
    int64_t start = ring->written % ring->capacity, first = smaller(frames, ring->capacity - start);
    size_t frame_bytes = ring->channels * sizeof(float);
    memcpy(ring->samples + start * ring->channels, source, first * frame_bytes);
    memcpy(ring->samples, source + first * ring->channels, (frames - first) * frame_bytes);
    ring->written += frames;
    return frames;
}

int64_t ring_read(Ring *ring, float *target, int64_t frames) {
    frames = smaller(frames, ring_fill(ring));
    int64_t start = ring->read % ring->capacity, first = smaller(frames, ring->capacity - start);
    size_t frame_bytes = ring->channels * sizeof(float);
    memcpy(target, ring->samples + start * ring->channels, first * frame_bytes);
    memcpy(target + first * ring->channels, ring->samples, (frames - first) * frame_bytes);
    ring->read += frames;
    return frames;
}

/* Sleeps until the capture callback has delivered `frames`, and returns the fill; or 0 once closed. */
int64_t ring_wait(Ring *ring, int64_t frames) {
    while (!ring->closed && ring_fill(ring) < frames) bell_wait(&ring->bell);
    return ring->closed ? 0 : ring_fill(ring);
}

/* Sleeps through up to `most` frames of zeros, and returns how many came before a sound or the close. */
int64_t ring_wait_for_sound(Ring *ring, int64_t most) {
    int64_t frames = 0;
    for (; frames < most && ring_wait(ring, frames + 1); frames++) {
        const float *frame = ring->samples + (ring->read + frames) % ring->capacity * ring->channels;
        for (int64_t channel = 0; channel < ring->channels; channel++)
            if (frame[channel] != 0) return frames;
    }
    return frames;
}

void ring_close(Ring *ring) {
    ring->closed = 1;
    bell_ring(&ring->bell);
}

int capture_callback(const float *input, float *output, unsigned long frames, const void *time, unsigned long flags,
                     Ring *ring) {
    (void)output, (void)time;
    if (flags & PA_INPUT_OVERFLOW) ring->device_glitches++;
    if (input && ring_write(ring, input, frames) < (int64_t)frames) ring->shortfalls++;
    bell_ring(&ring->bell);
    return PA_CONTINUE;
}

int playback_callback(const float *input, float *output, unsigned long frames, const void *time, unsigned long flags,
                      Ring *ring) {
    (void)input, (void)time;
    if (flags & PA_OUTPUT_UNDERFLOW) ring->device_glitches++;
    /* Stamped before the read, so that a worker which looks in between overrates its slack rather than cuts it. */
    ring->played_at_ns = now_ns();
    /* The device still has audio to play, so a short wait can save what would otherwise be a certain gap. */
    int64_t deadline = ring->played_at_ns + (ring->flowing ? ring->patience_ns : 0);
    while (ring_fill(ring) < (int64_t)frames && now_ns() < deadline) nap();
    int64_t played = ring_read(ring, output, frames);
    ring->flowing = played == (int64_t)frames;
    if (!ring->flowing) {
        memset(output + played * ring->channels, 0, (frames - played) * ring->channels * sizeof(float));
        ring->shortfalls++;
    }
    return PA_CONTINUE;
}
