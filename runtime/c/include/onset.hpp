// Onset for C++11 and later: a detector that closes itself, calls lambdas and throws its errors.
#ifndef ONSET_HPP
#define ONSET_HPP

#include <exception>
#include <functional>
#include <stdexcept>
#include <string>
#include <utility>

#include "onset.h"

namespace onset {

struct Error : std::runtime_error {
    explicit Error(OnsetStatus cause) : std::runtime_error(onset_error()), status(cause) {}
    OnsetStatus status;
};

// The methods are those of onset.h. The library holds its address, so it is neither copied nor moved.
class Detector {
  public:
    // What these throw is thrown by the push that called them, once that has taken its input.
    std::function<void(const OnsetFrame &)> on_frame;
    std::function<void(const OnsetEvent &)> on_event;

    explicit Detector(const std::string &path) {
        check(onset_open(path.c_str(), &handle_));
        listen();
    }
    Detector(const uint8_t *bytes, size_t length) {
        check(onset_open_bytes(bytes, length, &handle_));
        listen();
    }
    Detector(const Detector &) = delete;
    Detector &operator=(const Detector &) = delete;
    ~Detector() { onset_close(handle_); }

    OnsetModel model() const {
        OnsetModel model;
        check(onset_model(handle_, &model));
        return model;
    }
    uint32_t channel(const std::string &name) const {
        uint32_t channel;
        check(onset_channel(handle_, name.c_str(), &channel));
        return channel;
    }

    void push(int64_t time, uint32_t channel, float value) {
        settle(onset_push(handle_, time, channel, value));
    }
    void push(const OnsetSample *samples, size_t count) {
        settle(onset_push_samples(handle_, samples, count));
    }
    void push_features(int64_t time, const float *features, size_t count) {
        settle(onset_push_features(handle_, time, features, count));
    }
    void tick(int64_t time) { settle(onset_tick(handle_, time)); }
    void gap() { settle(onset_gap(handle_)); }
    void finish() { settle(onset_finish(handle_)); }

  private:
    static void check(OnsetStatus status) {
        if (status != ONSET_STATUS_OK) throw Error(status);
    }

    void settle(OnsetStatus status) {
        check(status);
        if (thrown_) {
            std::exception_ptr thrown;
            std::swap(thrown, thrown_);
            std::rethrow_exception(thrown);
        }
    }

    // An exception must not unwind through the library.
    template <class Result, std::function<void(const Result &)> Detector::*callback>
    static void relay(void *context, const Result *result) noexcept {
        Detector &self = *static_cast<Detector *>(context);
        try {
            if (self.*callback) (self.*callback)(*result);
        } catch (...) {
            if (!self.thrown_) self.thrown_ = std::current_exception();
        }
    }

    void listen() {
        check(onset_listen(handle_, relay<OnsetFrame, &Detector::on_frame>,
                           relay<OnsetEvent, &Detector::on_event>, this));
    }

    OnsetDetector *handle_ = nullptr;
    std::exception_ptr thrown_;
};

} // namespace onset

#endif
