// Prints what `onset run --frames --json` does, for "seconds channel value" lines.
#include <stdio.h>

#include <onset.h>

static const char *truth(bool is) { return is ? "true" : "false"; }

static void print_frame(void *context, const OnsetFrame *frame) {
    const OnsetModel *model = context;
    printf("{\"type\":\"frame\",\"t\":%.9f,\"action\":\"%s\",\"p\":{", frame->time / 1e9, frame->action);
    for (size_t at = 0; at < frame->class_count; at++) {
        printf("%s\"%s\":%.17g", at ? "," : "", model->classes[at], frame->probabilities[at]);
    }
    printf("},\"total\":%.17g,\"aleatoric\":%.17g,\"epistemic\":%.17g,", frame->total,
           frame->aleatoric, frame->epistemic);
    printf("\"abnormal\":%s,\"health\":\"%s\"}\n", truth(frame->abnormal), frame->health);
}

static void print_event(void *context, const OnsetEvent *event) {
    (void)context;
    printf("{\"t\":%.9f,\"type\":", event->time / 1e9);
    switch (event->change) {
    case ONSET_CHANGE_START:
        printf("\"start\",\"action\":\"%s\",\"confidence\":%.17g}\n", event->action, event->confidence);
        break;
    case ONSET_CHANGE_END:
        printf("\"end\",\"action\":\"%s\",\"reason\":\"%s\"}\n", event->action, event->detail);
        break;
    case ONSET_CHANGE_HEALTH:
        printf("\"health\",\"health\":\"%s\"}\n", event->detail);
        break;
    default:
        printf("\"abnormal\",\"abnormal\":%s}\n", truth(event->change == ONSET_CHANGE_ABNORMAL));
    }
}

int main(int argc, char **argv) {
    OnsetDetector *detector;
    OnsetModel model;
    if (argc != 2 || onset_open(argv[1], &detector) || onset_model(detector, &model)) return 1;
    if (onset_listen(detector, print_frame, print_event, &model)) return 1;
    double seconds, value;
    char name[64];
    while (scanf("%lf %63s %lf", &seconds, name, &value) == 3) {
        OnsetSample sample = {(int64_t)(seconds * 1e9 + 0.5), 0, (float)value};
        if (onset_channel(detector, name, &sample.channel)) return 1;
        if (onset_push_samples(detector, &sample, 1)) return 1;
    }
    return onset_finish(detector) || onset_close(detector);
}
