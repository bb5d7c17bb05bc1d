// Prints the actions in lines of "seconds channel value" on standard input.
#include <cmath>
#include <cstdio>
#include <iostream>

#include <onset.hpp>

int main(int count, char **arguments) try {
    onset::Detector detector(count > 1 ? arguments[1] : "model.onset");
    detector.on_event = [](const OnsetEvent &event) {
        double seconds = double(event.time) / ONSET_SECOND;
        if (event.change == ONSET_CHANGE_START) std::printf("%.1f start %s\n", seconds, event.action);
        if (event.change == ONSET_CHANGE_END) std::printf("%.1f end %s\n", seconds, event.action);
    };

    double seconds;
    std::string name;
    float value;
    while (std::cin >> seconds >> name >> value) {
        detector.push(std::llround(seconds * ONSET_SECOND), detector.channel(name), value);
    }
    detector.finish();
} catch (const onset::Error &error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
}
