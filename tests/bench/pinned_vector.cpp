// Times a std::vector with the pinned allocator. It speaks as the transfers of client.c do: a turn
// for each line of input, and a line of JSON for each turn.
#include <chrono>
#include <cstdio>
#include <ctime>
#include <numeric>

#include <gpuclient.hpp>

template <class Move> static void print_times(Move move, size_t n_rounds)
{
    std::vector<double> seconds(n_rounds);

    move();
    std::clock_t start_cpu = std::clock();
    for (double &each : seconds) {
        auto start = std::chrono::steady_clock::now();
        move();
        each = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
    std::sort(seconds.begin(), seconds.end());
    std::printf(R"({"median": %g, "cpu": %g})", seconds[n_rounds / 2],
                double(std::clock() - start_cpu) / CLOCKS_PER_SEC / double(n_rounds));
}

int main(int argc, char **argv)
try {
    if (argc != 3)
        throw std::runtime_error("usage: bench_pinned_vector BYTES ROUNDS");

    gpuclient::vector<uint64_t> moved("moved-vector");
    std::vector<uint64_t, gpuclient::pinned_allocator<uint64_t>> words(std::stoull(argv[1]) / 8);

    std::iota(words.begin(), words.end(), 0);
    while (std::getchar() == '\n') {
        std::printf(R"({"up": )");
        print_times([&] { moved.assign(words); }, std::stoul(argv[2]));
        std::printf(R"(, "down": )");
        words.back()++; // Only a download puts it right.
        print_times([&] { moved.read(words); }, std::stoul(argv[2]));
        std::puts("}");
        std::fflush(stdout);
    }
    for (size_t i = 0; i < words.size(); i++)
        if (words[i] != i)
            throw std::runtime_error("a word came back wrong");
    moved.remove();
    return 0;
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
