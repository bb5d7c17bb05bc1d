// As step.rs, through the C library: step MODEL SAMPLES PASSES each|batch
#include <stdio.h>
#include <string.h>
#include <time.h>

#include <onset.h>

static OnsetSample samples[1 << 20];
static volatile size_t last_class;

static void take(void *context, const OnsetFrame *frame) {
    (void)context;
    last_class = frame->class_index;
}

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * ONSET_SECOND + time.tv_nsec;
}

int main(int argc, char **argv) {
    OnsetDetector *detector;
    FILE *file = argc == 5 ? fopen(argv[2], "rb") : NULL;
    if (!file || onset_open(argv[1], &detector) || onset_listen(detector, take, NULL, NULL)) return 1;
    size_t count = fread(samples, sizeof *samples, sizeof samples / sizeof *samples, file);
    bool is_batch = !strcmp(argv[4], "batch");

    int64_t fastest = INT64_MAX;
    for (int pass = atoi(argv[3]); pass > 0; pass--) {
        int64_t start = now();
        if (is_batch && onset_push_samples(detector, samples, count)) return 1;
        for (const OnsetSample *at = samples; !is_batch && at < samples + count; at++) {
            if (onset_push(detector, at->time, at->channel, at->value)) return 1;
        }
        if (onset_finish(detector)) return 1;
        int64_t took = now() - start;
        if (took < fastest) fastest = took;
    }
    printf("%lld\n", (long long)fastest);
    return onset_close(detector);
}
