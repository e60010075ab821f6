/* A stand-in for the driver. Beside the variables of fault.h it reads:
 *   FAKE_CUDA      what cuDriverGetVersion gives
 *   FAKE_NAME      what its GPUs are called
 *   FAKE_MODE      the compute mode
 *   FAKE_TOGETHER  opening a context waits until every GPU is opening one
 *   FAKE_PID       a file to which this process's id is added
 *   FAKE_CONTEXTS  a file to which each GPU that gets a context is added
 *   FAKE_LISTED_STATUS  what cuInit returns while CUDA_VISIBLE_DEVICES is set
 * deep.h has more. With -DOLD it has only the symbols of CUDA 6.5. A device's handle is its place on the bus. */
#include "fault.h"

static int visible[16], count;
static __thread int current = -1;

/* Each allocation is preceded by the number of its GPU. */
#define owner_of(address) ((long *)(address))[-2]

#include "deep.h"

static void note(const char *variable, int number) {
    FILE *file = getenv(variable) ? fopen(getenv(variable), "a") : NULL;
    if (file) fprintf(file, "%d\n", number), fclose(file);
}

__attribute__((constructor)) static void loaded(void) {
    note("FAKE_PID", getpid());
    fault("dlopen", -1);
}

/* Reads the list as the driver does: up to the first entry that names no GPU. */
static int choose(char *list) {
    for (char *entry, *end; (entry = strsep(&list, ","));) {
        int gpu = strtol(entry, &end, 10);
        for (int other = 0; end == entry && other < installed; other++) {
            char uuid[48];
            uuid_text(uuid, other);
            if (strlen(entry) > 4 && !strncmp(entry, uuid, strlen(entry))) gpu = other, end++;
        }
        if (end == entry || gpu < 0 || gpu >= installed) break;
        for (int i = 0; i < count; i++) if (visible[i] == gpu) return 101;
        visible[count++] = gpu;
    }
    return 0;
}

int cuInit(unsigned flags) {
    (void)flags;
    printf("a driver may print anything");
    fflush(stdout);
    CHECK(-1);
    if (getenv("FAKE_LISTED_STATUS") && getenv("CUDA_VISIBLE_DEVICES")) return atoi(getenv("FAKE_LISTED_STATUS"));
    read_gpus();
    const char *order = getenv("CUDA_DEVICE_ORDER");
    if (order && strcmp(order, "PCI_BUS_ID")) return 101;
    if (choose(strdup(getenv("CUDA_VISIBLE_DEVICES") ?: "0,1,2,3,4,5,6,7,8"))) return 101;
    for (int i = 0; i < count; i++) CHECK(visible[i]);
    return count ? 0 : 100;
}

int cuDriverGetVersion(int *version) { CHECK(-1); *version = atoi(getenv("FAKE_CUDA") ?: "13000"); return 0; }
int cuDeviceGetCount(int *out) { CHECK(-1); *out = count; return 0; }
int cuDeviceGet(int *device, int index) { CHECK(visible[index]); *device = visible[index]; return 0; }
int cuDeviceGetName(char *name, int len, int gpu) { CHECK(gpu); snprintf(name, len, "%s %d", getenv("FAKE_NAME") ?: "Fake\033[2J", gpu); return 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int gpu) { CHECK(gpu); *bytes = 8ull << 30; return 0; }
int cuDeviceCanAccessPeer(int *can, int gpu, int peer) { CHECK(gpu); *can = gpu + peer == 1 || getenv("FAKE_PEER_RATE"); return 0; }

int cuDeviceGetAttribute(int *value, int attribute, int gpu) {
    CHECK(gpu);
#ifdef OLD
    if (attribute > 85) return 1;
#endif
    *value = attribute == 75 ? capabilities[gpu] / 10 : attribute == 76 ? capabilities[gpu] % 10
           : attribute == 20 ? atoi(getenv("FAKE_MODE") ?: "0")
           : attribute == 33 ? 0x3b + gpu : attribute == 34 || attribute == 50 ? 0 : deep_attribute(attribute, gpu, attribute);
    return 0;
}

static int open_context(void **context, int gpu) {
    static atomic_int opening;
    note("FAKE_CONTEXTS", gpu);
    for (opening++; getenv("FAKE_TOGETHER") && opening < count;) usleep(1000);
    *context = &capabilities[gpu];
    return 0;
}

#ifdef OLD
int cuCtxCreate_v2(void **context, unsigned flags, int gpu) { (void)flags; CHECK(gpu); return open_context(context, current = gpu); }
#else
int cuDevicePrimaryCtxRetain(void **context, int gpu) { CHECK(gpu); return open_context(context, gpu); }
int cuCtxSetCurrent(int *context) { CHECK(context - capabilities); current = context - capabilities; return 0; }
static __thread int pushed[4], depth;
int cuCtxPushCurrent_v2(int *context) { pushed[depth++] = current; return cuCtxSetCurrent(context); }
int cuCtxPopCurrent_v2(int **context) { *context = &capabilities[current]; current = pushed[--depth]; return 0; }
int cuDeviceGetUuid(char *uuid, int gpu) { CHECK(gpu); memset(uuid, 0xa0 + gpu, 16); return 0; }
#endif

int cuMemGetInfo_v2(size_t *left, size_t *total) { CHECK(current); *left = setting("FAKE_DEEP", current, 7168) << 20, *total = 8ull << 30; return 0; }
int cuMemFree_v2(void *address) { CHECK(current); free(&owner_of(address)); return 0; }
int cuMemcpyDtoH_v2(void *to, void *from, size_t len) { CHECK(current); memcpy(to, from, len); return 0; }
int cuModuleUnload(void *module) { (void)module; CHECK(current); return 0; }
int cuCtxSynchronize(void) { CHECK(current); return 0; }

int cuMemAlloc_v2(void **address, size_t len) {
    CHECK(current);
    if (len == setting("FAKE_REFUSED", current, 0) << 20) return 2;
    *address = (char *)calloc(1, len + 16) + 16;
    owner_of(*address) = current;
    return 0;
}

/* Refuses what CUDA 7.5 would: an ISA after 4.3, or a target above the GPU. Tensor cores need CUDA 10.0. */
int cuModuleLoadData(void **module, const char *ptx) {
    int major, minor, target;
    CHECK(current);
    if (current < 0) return 201;
    /* With its cache on, the driver needs no compiler for PTX that it has seen before. */
    if (getenv("CUDA_DISABLE_PTX_JIT") && getenv("CUDA_CACHE_DISABLE")) return 223;
    if (sscanf(strstr(ptx, ".version"), ".version %d.%d .target sm_%d", &major, &minor, &target) != 3) return 200;
    *module = capabilities;
    launch_count[current] = 0;
    return major * 10 + minor > (target >= 70 && setting("FAKE_CUDA", 0, 13000) >= 10000 ? 63 : 43) ? 222 : target > capabilities[current] ? 218 : 0;
}

int cuModuleGetFunction(void **function, void *module, const char *name) { (void)module; CHECK(current); *function = strdup(name); return 0; }

int cuLaunchKernel(void *function, unsigned blocks, unsigned by, unsigned bz, unsigned threads, unsigned ty,
                   unsigned tz, unsigned shared, void *stream, void **arguments, void **extra) {
    (void)shared, (void)stream, (void)extra;
    if (strcmp(function, "cuready_self_test")) return launch_deep(function, blocks, (word **)arguments);
    int status = fault(__func__, current);
    unsigned *out = *(unsigned **)arguments[0], seed = *(unsigned *)arguments[1];
    for (unsigned i = 0; i < blocks * by * bz * threads * ty * tz; i++) out[i] = i * 2654435761u ^ seed;
    if (status < 0) out[1000] ^= 1;
    return status < 0 ? 0 : status;
}
