// The C++ header against a daemon. The argument names a case, which prints nothing if it passes.
#include <cstdio>
#include <cstdlib>
#include <map>
#include <numeric>
#include <optional>
#include <thread>

#include <gpuclient.hpp>

#define CHECK(...) check((__VA_ARGS__), __LINE__)
#define FAILS(status, cause, ...) \
    fails(                        \
        status, cause, [&] { __VA_ARGS__; }, __LINE__)

namespace physics
{
struct body {
    float pos[3];
    std::array<int16_t, 2> cell;
    double mass;
};
GPUCLIENT_RECORD(body, pos, cell, mass);
} // namespace physics

namespace
{

using gpuclient::here;
using gpuclient::vector;

struct renamed : physics::body {
};
GPUCLIENT_RECORD(renamed, pos, mass);

void check(bool holds, int line)
{
    if (!holds) {
        std::printf("line %d does not hold\n", line);
        std::fflush(stdout);
        std::_Exit(1);
    }
}

template <class Call> void fails(gpuc_status status, const char *cause, Call call, int line)
{
    try {
        call();
    } catch (const gpuclient::error &error) {
        if (error.status() != status || !std::strstr(error.what(), cause))
            check(std::puts(error.what()) < 0, line);
        return;
    }
    check(false, line);
}

void handles()
{
    vector<int32_t> x("x");

    CHECK(!x.exists());
    FAILS(GPUC_E_NOT_FOUND, "x", x.size());
    x.assign({ 1, 2 });
    x.append(std::array{ 3, 4 });
    x.write(1, { 7 });
    CHECK(x.read() == std::vector{ 1, 7, 3, 4 } && x.at(-1) == 4 && x.at(1) == 7);
    x.reserve(1000);
    x.resize(5);
    CHECK(x.size() == 5 && x.capacity() >= 1000 && x.at(4) == 0);
    x.append({ 9 }, 2);
    CHECK(x.read() == std::vector{ 0, 9 } && x.wait() == x.version());
    x.assign({});
    CHECK(x.exists() && x.read().empty());
    x.remove();
    CHECK(!x.exists());
    FAILS(GPUC_E_INVALID, "too long", vector<int>(std::string(600, 'x')).size());
}

void checked_reads()
{
    int32_t integers[6] = {};
    float few[5];

    here().put("m", std::vector<float>{ 1, 2, 3, 4, 5, 6 }, 2, 3);
    FAILS(GPUC_E_TYPE, "m is f32[2, 3], and not rows of i32", vector<int>("m").read(integers));
    FAILS(GPUC_E_TYPE, "not rows of f32[2]", vector<float[2]>("m").size());
    FAILS(GPUC_E_TYPE, "not rows of f32", vector<float>("m").map());
    FAILS(GPUC_E_TYPE, "not made of i32", here().get("m").copy_to(integers));
    FAILS(GPUC_E_RANGE, "6 items, and room for 5", here().get("m").copy_to(few));
    FAILS(GPUC_E_RANGE, "no row 2", vector<std::array<float, 3>>("m").at(2));
    FAILS(GPUC_E_RANGE, "no row -3", vector<std::array<float, 3>>("m").at(-3));
    FAILS(GPUC_E_INVALID, "", here().put("m", integers, 2, 2));
    CHECK(vector<std::array<float, 3>>("m").at(1)[2] == 6 && integers[0] == 0);
    CHECK(vector<float[3]>("m").at(1)[2] == 6);

    const vector<bool> flags("flags");
    flags.assign({ true, false, true });
    CHECK(flags.read() == std::vector<bool>({ true, false, true }));

    gpuc_type wrong = gpuclient::type_of<int32_t>(2, 3), right = gpuclient::type_of<float[3]>(2);
    float rows[2][3];
    CHECK(gpuc_get_typed(here().raw(), "m", &wrong, integers) == GPUC_E_TYPE && !integers[0]);
    CHECK(gpuc_get_typed(here().raw(), "m", &right, rows) == GPUC_OK && rows[1][0] == 4);
}

void programs()
{
    vector<double> x("a/x");
    std::vector<double> weights{ 10, 100 };

    x.assign({ 1, 2 });
    auto found = here().eval("y = x * k; x @ w, y, big, yes", { { "x", x },
                                                                { "y", "a/y" },
                                                                { "k", -2 },
                                                                { "w", weights },
                                                                { "big", UINT64_MAX },
                                                                { "yes", true } });
    CHECK(found.size() == 4 && found[0].as<double>() == 210 && found[3].as<bool>());
    CHECK(found[1].to_vector<double>() == vector<double>("a/y").read());
    CHECK(found[2].as<uint64_t>() == UINT64_MAX);
    CHECK(here().query("sum(v) * k", { { "v", found[1] }, { "k", 0.5 } })[0].as<double>() == -3);
    FAILS(GPUC_E_RANGE, "4 values", found[4]);
    FAILS(GPUC_E_SYNTAX, "", here().eval("1 +"));
}

// The test reads them in Python too.
void records()
{
    vector<physics::body> bodies("bodies");

    bodies.assign({ { { 1, 2, 3 }, { 4, 5 }, 6 }, { { 7, 8, 9 }, { 0, 1 }, 0.5 } });
    CHECK(here().query("sum(bodies['mass'])")[0].as<double>() == 6.5);
    CHECK(bodies.at(1).cell[1] == 1 && bodies.read()[0].pos[2] == 3);
    FAILS(GPUC_E_TYPE, "i16[2] cell at 12", vector<renamed>("bodies").read());
}

void cpu_mappings()
{
    vector<int64_t> x("x");

    x.assign({ 3, 1, 2 });
    x.reserve(4);
    {
        auto mapped = x.map_for_writing();
        std::sort(mapped.begin(), mapped.end());
        mapped.data()[3] = 9;
        mapped.commit(4);
        FAILS(GPUC_E_VERSION, "", here().query("sum(v)", { { "v", mapped } }));
    }
    CHECK(x.read() == std::vector<int64_t>{ 1, 2, 3, 9 } && *x.map().begin() == 1);
}

// The test checks the road that they took.
void pinned()
{
    std::vector<uint32_t, gpuclient::pinned_allocator<uint32_t>> up(1 << 20), down(up.size());
    vector<uint32_t> x("x");

    std::iota(up.begin(), up.end(), 0);
    x.assign(up);
    x.read(down);
    up.push_back(0);
    up.pop_back();
    CHECK(up == down);
    FAILS(GPUC_E_NO_MEMORY, "", up.reserve(size_t{ 1 } << 37));
}

void lifetimes()
{
    std::optional<gpuclient::connection> gpu(std::in_place);
    vector<float> x(*gpu, "x");

    x.assign(std::vector<float>(1 << 20, 2));
    auto mapped = x.map();
    gpuclient::value held = gpu->get("x");
    gpu.reset();
    CHECK(held.to_vector<float>().back() == 2 && mapped.size() == 1 << 20);

    gpuc_options nowhere = gpuclient::options();
    nowhere.socket_path = "./none.sock";
    FAILS(GPUC_E_DISCONNECTED, "none.sock", gpuclient::connection{ nowhere });
}

// It is made before the handle and the connection, and so is destroyed after them.
extern const vector<int> events;
struct last_words {
    bool wanted = false;
    ~last_words() // NOLINT(bugprone-exception-escape): that would fail the test, as it should.
    {
        if (wanted)
            events.append({ 3 });
    }
} last;
const vector<int> events("events");

void file_scope()
{
    last.wanted = true;
    std::thread waiter([] { events.append({ events.wait() ? 2 : 0 }); });
    events.assign({ 1 });
    waiter.join();
}

} // namespace

int main(int, char **argv)
try {
    std::map<std::string, void (*)()>{
        { "handles", handles },     { "checked_reads", checked_reads },
        { "programs", programs },   { "records", records },
        { "pinned", pinned },       { "cpu_mappings", cpu_mappings },
        { "lifetimes", lifetimes }, { "file_scope", file_scope },
    }
        .at(argv[1])();
} catch (const std::exception &error) {
    std::puts(error.what());
    return 1;
}
