/* The simulated cards: their settings, their load over time, and their faults. See fake_nvml.c. */

enum { MAX_GPUS = 64, MAX_PROCS = 4096, MAX_MIG = 7, LOADS_KEPT = 64, SAMPLE_US = 200000, SAMPLES_KEPT = 100 };
#define MIB (1ULL << 20)
#define TOTAL (81920 * MIB)
#define RESERVED (512 * MIB)
#define IDLE_MW 70000.0
#define MW_PER_PERCENT 6300.0

/* One setting of UTIL, from when it was made. `before` is the percent-seconds done until then. */
typedef struct { double since, before, level, on, period; } Load;
typedef struct Gpu Gpu;
struct Gpu { /* a card, or with `parent` one compute instance of a MIG instance */
    u32 index, n_loads, n_mig, instance, slices, first_slice;
    Load loads[LOADS_KEPT];
    u64 hidden_bytes;
    char uuid[48], bus_id[32];
    Gpu *parent;
};
typedef struct { u32 gpu, pid, instance; u64 bytes; char kind; double share; } Proc;

static Gpu gpus[MAX_GPUS], migs[MAX_GPUS][MAX_MIG];
static Proc procs[MAX_PROCS];
static u32 n_gpus, n_procs, users, driver_loads, session_loads;
static u64 lost, hung, failing, denied;
static u64 uncounted[2], *calls = uncounted; /* all calls, and process lists */
static int costs;
static long delay_us;
static double started, set_time, read_at = -1;
static char overrides[1 << 17], unsupported[512], forbidden[512], broken[512], driver[32];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static double clock_s(clockid_t id) { struct timespec t; clock_gettime(id, &t); return t.tv_sec + t.tv_nsec / 1e9; }
static double now(void) { return set_time ? set_time : clock_s(CLOCK_REALTIME); }
static const char *next_item(const char *s) { s += strcspn(s, ",\n"); return *s == ',' ? s + 1 : NULL; }
#define EACH(s, name) for (const char *s = setting(name, ""); s; s = next_item(s))

/* The control file's `name=value` line, else FAKE_NVML_NAME. It ends at a newline or with the text. */
static const char *setting(const char *name, const char *fallback) {
    char key[48];
    snprintf(key, sizeof key, "\n%s=", name);
    const char *value = strstr(overrides, key);
    if (value) value += strlen(key);
    else {
        snprintf(key, sizeof key, "FAKE_NVML_%s", name);
        for (char *c = key; *c; c++) *c = toupper(*c);
        value = getenv(key);
    }
    return value && *value && *value != '\n' ? value : fallback;
}
static u64 number(const char *name, u32 field, const char *fallback) {
    const char *s = setting(name, fallback);
    for (; field; field--) { s += strcspn(s, ":\n"); if (*s++ != ':') return 0; }
    return strtoull(s, NULL, 0);
}
static int listed(const char *list, const char *field) {
    char key[40];
    if (!field || !list[2]) return 0;
    snprintf(key, sizeof key, ",%s,", field);
    return strstr(list, key) != NULL;
}
static int lacks(const char *field) { return listed(unsupported, field); }

/* Load */
static Load *load_at(Gpu *g, double t) {
    u32 n = g->n_loads - 1;
    while (n && n + LOADS_KEPT > g->n_loads && g->loads[n % LOADS_KEPT].since > t) n--;
    return &g->loads[n % LOADS_KEPT];
}
static double cycles(Load *l, double t) { return (double)(u64)(t / l->period); }
static double on_seconds(Load *l, double t) {
    double n = cycles(l, t), phase = t - n * l->period;
    return n * l->on + (phase < l->on ? phase : l->on);
}
static double util_at(Gpu *g, double t) { Load *l = load_at(g, t); return t - cycles(l, t) * l->period < l->on ? l->level : 0; }
static double work_until(Gpu *g, double t) { Load *l = load_at(g, t); return l->before + l->level * (on_seconds(l, t) - on_seconds(l, l->since)); }
static double percent_seconds(Gpu *g, double a, double b) { return work_until(g, b) - work_until(g, a); }
static void set_load(Gpu *g, const char *wave) {
    Load l = {.since = now()};
    if (g->n_loads && number("since", 0, "0")) l.since = number("since", 0, "0") / 1e6;
    if (sscanf(wave, "%lf/%lf/%lf", &l.level, &l.on, &l.period) != 3 || !(l.period > 0)) l.on = l.period = 1;
    l.level = l.level < 0 ? 0 : l.level > 100 ? 100 : l.level;
    l.on = l.on < 0 ? 0 : l.on > l.period ? l.period : l.on;
    if (g->n_loads) {
        Load *last = &g->loads[(g->n_loads - 1) % LOADS_KEPT];
        if (last->level == l.level && last->on == l.on && last->period == l.period) return;
        l.before = work_until(g, l.since);
    }
    g->loads[g->n_loads++ % LOADS_KEPT] = l;
}

static u32 util(Gpu *g) { return util_at(g, now()) + .5; }
static u32 milliwatts(Gpu *g) { return IDLE_MW + MW_PER_PERCENT * util_at(g, now()); }
static u32 celsius(Gpu *g) { return 32 + util(g) * 2 / 5; }
static double work_at_start[MAX_GPUS];
static u64 millijoules(Gpu *g) {
    return IDLE_MW * (now() - started) + MW_PER_PERCENT * (work_until(g, now()) - work_at_start[g->index]);
}

/* Processes */
static int runs_on(Proc *p, Gpu *g) { return p->gpu == g->index && (!g->parent || p->instance == g->instance); }
static u64 capacity(Gpu *g) { return g->parent ? g->slices * 10240 * MIB : TOTAL; }
static u64 reserved(Gpu *g) { return g->parent ? 0 : RESERVED; }
static u64 used_bytes(Gpu *g) {
    u64 n = g->hidden_bytes, most = capacity(g) - reserved(g);
    for (Proc *p = procs; p < procs + n_procs; p++) if (runs_on(p, g) && p->kind != 'x') n += p->bytes;
    return n < most ? n : most;
}

/* Settings */
static void configure_mig(void) {
    EACH(s, "mig") {
        u32 gpu, instance, slices, parts = 1, hidden = 0;
        char wave[32] = "0";
        if (sscanf(s, "%u:%u:%u:%31[0-9./]:%u:%u", &gpu, &instance, &slices, wave, &parts, &hidden) < 3 || gpu >= n_gpus) continue;
        Gpu *last = gpus[gpu].n_mig ? &migs[gpu][gpus[gpu].n_mig - 1] : NULL;
        for (u32 part = 0; part < parts && gpus[gpu].n_mig < MAX_MIG; part++) {
            Gpu *m = &migs[gpu][gpus[gpu].n_mig++];
            m->parent = &gpus[gpu], m->index = gpu, m->instance = instance, m->slices = slices, m->hidden_bytes = hidden * MIB;
            snprintf(m->uuid, sizeof m->uuid, "MIG-fa4e%04x-0000-4000-8000-%06x%06x", gpu, instance, part);
            m->first_slice = last ? last->first_slice + last->slices : 0;
            set_load(m, wave);
        }
    }
}
static void configure_faults(void) {
    lost = hung = failing = denied = 0;
    for (const char *s = overrides; *s; s++) {
        char word[8];
        u32 n;
        if (!isspace(*s) || sscanf(s + 1, "%7[a-z] %u", word, &n) != 2 || n >= MAX_GPUS) continue;
        if (!strcmp(word, "lost")) lost |= 1ULL << n;
        if (!strcmp(word, "hang")) hung |= 1ULL << n;
        if (!strcmp(word, "fail")) failing |= 1ULL << n;
        if (!strcmp(word, "deny")) denied |= 1ULL << n;
    }
}
static void copy_list(char *out, size_t size, const char *name) {
    const char *s = setting(name, "");
    snprintf(out, size, ",%.*s,", (int)strcspn(s, "\n"), s);
}
static void configure(void) {
    const char *waves = setting("util", "0"), *wave = waves;
    int n = atoi(setting("gpus", "1"));
    n_gpus = n < 0 ? 0 : n > MAX_GPUS ? MAX_GPUS : n;
    for (u32 i = 0; i < n_gpus; i++, wave = next_item(wave) ? next_item(wave) : waves) {
        Gpu *g = &gpus[i];
        g->index = i, g->n_mig = 0, g->hidden_bytes = 0;
        set_load(g, wave);
        snprintf(g->uuid, sizeof g->uuid, "GPU-fa4e%04x-%04x-4000-8000-%012x", i & 0xff, (u32)number("box", 0, "0") & 0xffff, i);
        snprintf(g->bus_id, sizeof g->bus_id, "00000000:%02X:00.0", 0x10 + i);
    }
    n_procs = 0;
    EACH(s, "procs") {
        Proc p = {.kind = 'c', .share = 1, .instance = ~0U};
        if (n_procs < MAX_PROCS && sscanf(s, "%u:%u:%llu:%c:%lf:%u", &p.gpu, &p.pid, &p.bytes, &p.kind, &p.share, &p.instance) >= 3)
            p.bytes *= MIB, procs[n_procs++] = p;
    }
    EACH(s, "hidden") {
        u32 gpu, size;
        if (sscanf(s, "%u:%u", &gpu, &size) == 2 && gpu < n_gpus) gpus[gpu].hidden_bytes = size * MIB;
    }
    configure_mig();
    configure_faults();
    costs = number("costs", 0, "0"), delay_us = number("delay", 0, "0") * 1000;
    int counts = calls == uncounted ? open(getenv("FAKE_NVML_CALLS") ? getenv("FAKE_NVML_CALLS") : "", O_RDWR | O_CLOEXEC) : -1;
    if (counts >= 0) calls = mmap(NULL, sizeof uncounted, PROT_READ | PROT_WRITE, MAP_SHARED, counts, 0), close(counts);
    copy_list(unsupported, sizeof unsupported, "unsupported");
    copy_list(forbidden, sizeof forbidden, "forbidden");
    copy_list(broken, sizeof broken, "broken");
    copy_list(driver, sizeof driver, "driver");
    if (!started || driver_loads != number("loads", 0, "0")) {
        started = now(), driver_loads = number("loads", 0, "0");
        for (u32 i = 0; i < n_gpus; i++) work_at_start[i] = work_until(&gpus[i], started);
    }
}
static char control[4096];
/* The caller holds the lock. */
static void refresh(int force) {
    static char text[sizeof overrides] = "\n";
    if (!started && !*control) snprintf(control, sizeof control, "%s", setting("control", ""));
    if (started && !force && (!*control || set_time || clock_s(CLOCK_MONOTONIC) - read_at < .02)) return;
    int fd = *control ? open(control, O_RDONLY | O_CLOEXEC) : -1;
    ssize_t size = fd < 0 ? 0 : read(fd, text + 1, sizeof text - 2);
    if (fd >= 0) close(fd);
    text[size > 0 ? size + 1 : 1] = 0, read_at = clock_s(CLOCK_MONOTONIC);
    if (!started || strcmp(text, overrides)) strcpy(overrides, text), configure();
}

/* Costs. The caller holds the lock, as a real driver holds one for all cards. */
static double cost_us(const char *field) {
    static const struct { const char *field; double us; } measured[] = {{"procs", 4491}, {"fan", 137}, {"memory", 12}, {"util", 3}};
    for (u32 i = 0; field && i < sizeof measured / sizeof *measured; i++) if (!strcmp(field, measured[i].field)) return measured[i].us;
    return 50;
}
static void charge(const char *field) {
    calls[0]++, calls[1] += field && !strcmp(field, "procs");
    if (delay_us) nanosleep(&(struct timespec){delay_us / 1000000, delay_us % 1000000 * 1000}, NULL);
    if (costs) for (double until = clock_s(CLOCK_THREAD_CPUTIME_ID) + cost_us(field) / 1e6; clock_s(CLOCK_THREAD_CPUTIME_ID) < until;) {}
}

/* Faults */
static int driver_status(void) {
    return listed(driver, "absent") ? DRIVER_NOT_LOADED : listed(driver, "mismatch") ? LIBRARY_MISMATCH
         : listed(driver, "failing") ? UNKNOWN : OK;
}
static int session_status(void) {
    refresh(0);
    return !users ? UNINITIALIZED : driver_status() ? driver_status() : session_loads != driver_loads ? UNKNOWN : OK;
}
static int check(Gpu *g, const char *field) {
    int status = session_status(), card = g >= gpus && g < gpus + n_gpus;
    charge(field);
    if (status) return status;
    if (!card && !(g >= migs[0] && g < migs[n_gpus] && g->parent && g - migs[g->index] < g->parent->n_mig)) return INVALID_ARGUMENT;
    while (hung >> g->index & 1) {
        pthread_mutex_unlock(&lock);
        nanosleep(&(struct timespec){0, 20000000}, NULL);
        pthread_mutex_lock(&lock);
        refresh(0);
    }
    if (lost >> g->index & 1) return GPU_IS_LOST;
    if (failing >> g->index & 1 || listed(broken, field)) return UNKNOWN;
    if (denied >> g->index & 1 || (card && listed(forbidden, field))) return NO_PERMISSION;
    return lacks(field) ? NOT_SUPPORTED : OK;
}
static void unlock(int *unused) { (void)unused; pthread_mutex_unlock(&lock); }
#define LOCK int held_ __attribute__((cleanup(unlock))) = pthread_mutex_lock(&lock)
#define CHECK(field, out) LOCK; do { int s_ = check(g, field); if (s_) return s_; if (!(out)) return INVALID_ARGUMENT; } while (0)

/* For a test that has loaded this library itself. With a set time the control file is read only on request. */
void fakeNvmlSetTime(double unix_seconds) { LOCK; set_time = unix_seconds; }
u64 fakeNvmlCalls(int lists) { return calls[lists]; }
void fakeNvmlRead(const char *path) { LOCK; snprintf(control, sizeof control, "%s", path); refresh(1); }
