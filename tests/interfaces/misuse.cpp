// Mistakes that callers make: misuse MODEL FEATURE_MODEL
#include <cassert>
#include <cstring>
#include <fstream>
#include <iterator>
#include <vector>

#include <onset.hpp>

#define REFUSES(call, words) assert((call) == ONSET_STATUS_ARGUMENT && strstr(onset_error(), words))

static int calls;

static void reenter(void *context, const OnsetFrame *) {
    OnsetDetector *detector = static_cast<OnsetDetector *>(context);
    OnsetModel model;
    REFUSES(onset_push(detector, 0, 0, 0), "callback");
    REFUSES(onset_close(detector), "callback");
    assert(onset_model(detector, &model) == ONSET_STATUS_OK);
    calls++;
}

static void arguments(const char *path) {
    OnsetDetector *detector;
    assert(!*onset_error());
    assert(onset_open("absent.onset", &detector) == ONSET_STATUS_BUNDLE && !detector);
    assert(strstr(onset_error(), "absent.onset"));
    REFUSES(onset_open(nullptr, &detector), "path is null");
    REFUSES(onset_open(path, nullptr), "detector is null");
    REFUSES(onset_open_bytes(nullptr, 8, &detector), "bytes is null");
    REFUSES(onset_push(nullptr, 0, 0, 0), "detector is null");
    REFUSES(onset_tick(nullptr, 0), "detector is null");
    REFUSES(onset_gap(nullptr), "detector is null");
    REFUSES(onset_finish(nullptr), "detector is null");
    REFUSES(onset_listen(nullptr, nullptr, nullptr, nullptr), "detector is null");
    assert(onset_close(nullptr) == ONSET_STATUS_OK);

    std::ifstream file(path, std::ios::binary);
    std::vector<uint8_t> bytes(std::istreambuf_iterator<char>(file), {});
    assert(onset_open_bytes(bytes.data(), bytes.size() / 2, &detector) == ONSET_STATUS_BUNDLE);
    assert(onset_open_bytes(bytes.data(), bytes.size(), &detector) == ONSET_STATUS_OK);

    uint32_t channel;
    float feature = 0;
    OnsetSample samples[] = {{0, 0, 1}, {ONSET_SECOND, 0, 1}, {ONSET_SECOND, 65536, 1}};
    assert(onset_listen(detector, reenter, nullptr, detector) == ONSET_STATUS_OK);
    REFUSES(onset_model(detector, nullptr), "model is null");
    REFUSES(onset_channel(detector, "sped", &channel), "\"speed\"");
    REFUSES(onset_channel(detector, nullptr, &channel), "name is null");
    REFUSES(onset_push(detector, INT64_MIN, 0, 0), "285 years");
    REFUSES(onset_push_samples(detector, nullptr, 1), "samples is null");
    REFUSES(onset_push_samples(detector, samples, size_t(-1)), "length");
    REFUSES(onset_push_samples(detector, samples, 3), "no channel 65536");
    REFUSES(onset_push_features(detector, 0, &feature, 1), "not features");
    assert(calls == 0);
    assert(onset_push_samples(detector, samples, 2) == ONSET_STATUS_OK && calls > 0);
    assert(onset_close(detector) == ONSET_STATUS_OK);
}

static void exceptions(const char *path) {
    onset::Detector detector(path);
    std::vector<float> features(detector.model().feature_count);
    try {
        detector.push_features(0, features.data(), features.size() - 1);
        assert(false);
    } catch (const onset::Error &error) {
        assert(error.status == ONSET_STATUS_ARGUMENT && strstr(error.what(), "features, not"));
    }
    detector.on_frame = [](const OnsetFrame &frame) { throw frame.time; };
    for (int64_t time = 1; time < 3; time++) try {
        detector.push_features(time, features.data(), features.size());
        assert(false);
    } catch (int64_t thrown) {
        assert(thrown == time);
    }
}

int main(int, char **argv) {
    arguments(argv[1]);
    exceptions(argv[2]);
}
