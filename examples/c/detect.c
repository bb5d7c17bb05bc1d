// Prints the actions in lines of "seconds channel value" on standard input.
#include <math.h>
#include <stdio.h>

#include <onset.h>

static void print(void *context, const OnsetEvent *event) {
    (void)context;
    double seconds = (double)event->time / ONSET_SECOND;
    if (event->change == ONSET_CHANGE_START) printf("%.1f start %s\n", seconds, event->action);
    if (event->change == ONSET_CHANGE_END) printf("%.1f end %s\n", seconds, event->action);
}

int main(int count, char **arguments) {
    OnsetDetector *detector;
    OnsetStatus status = onset_open(count > 1 ? arguments[1] : "model.onset", &detector);
    if (!status) status = onset_listen(detector, NULL, print, NULL);

    double seconds;
    char name[64];
    float value;
    while (!status && scanf("%lf %63s %f", &seconds, name, &value) == 3) {
        uint32_t channel;
        status = onset_channel(detector, name, &channel);
        if (!status) status = onset_push(detector, llround(seconds * ONSET_SECOND), channel, value);
    }
    if (!status) status = onset_finish(detector);

    if (status) fprintf(stderr, "error: %s\n", onset_error());
    onset_close(detector);
    return status != ONSET_STATUS_OK;
}
