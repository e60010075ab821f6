/* A stand-in for NVML. Beside the variables of fault.h it reads FAKE_NVML_GPUS, a count, and
 * FAKE_NVML, a list of "WHAT:VALUE" or "WHAT:VALUE:GPU". */
#include "fault.h"

static int value(const char *wanted, long gpu, int usual) {
    for (const char *plan = getenv("FAKE_NVML"); plan; plan = strchr(plan, ',') ? strchr(plan, ',') + 1 : NULL) {
        char name[32];
        int number, only = -1;
        if (sscanf(plan, "%31[^:]:%d:%d", name, &number, &only) >= 2 && !strcmp(name, wanted) && (only < 0 || only == gpu)) return number;
    }
    return usual;
}

int nvmlInit_v2(void) { CHECK(-1); read_gpus(); return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { CHECK(-1); *count = getenv("FAKE_NVML_GPUS") ? atoi(getenv("FAKE_NVML_GPUS")) : installed; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *gpu) { CHECK(index); *gpu = index; return 0; }
int nvmlDeviceGetPciInfo_v3(long gpu, unsigned *pci) { CHECK(gpu); pci[4] = 0, pci[5] = 0x3b + gpu, pci[6] = 0; return 0; }
int nvmlDeviceGetName(long gpu, char *name, unsigned len) { CHECK(gpu); snprintf(name, len, "%s", getenv("FAKE_NVML_NAME") ? getenv("FAKE_NVML_NAME") : "A100-SXM4-40GB"); return 0; }
int nvmlDeviceGetUUID(long gpu, char *uuid, unsigned len) { (void)len; CHECK(gpu); uuid_text(uuid, gpu); return 0; }
int nvmlDeviceGetSerial(long gpu, char *serial, unsigned len) { CHECK(gpu); snprintf(serial, len, "132402000%04ld", gpu); return 0; }
int nvmlDeviceGetMemoryInfo(long gpu, unsigned long *memory) { CHECK(gpu); memory[1] = (unsigned long)value("free", gpu, 7000) << 20; return 0; }
int nvmlDeviceGetMemoryInfo_v2(long gpu, unsigned long *memory) { CHECK(gpu); memory[4] = (unsigned long)value("used", gpu, 0) << 20; return 0; }
int nvmlDeviceGetUtilizationRates(long gpu, unsigned *rates) { CHECK(gpu); rates[0] = value("load", gpu, 0); return 0; }
int nvmlDeviceGetDisplayActive(long gpu, unsigned *active) { CHECK(gpu); *active = value("display", gpu, 0); return 0; }
int nvmlDeviceGetCurrPcieLinkGeneration(long gpu, unsigned *generation) { CHECK(gpu); *generation = value("generation", gpu, 4); return 0; }
int nvmlDeviceGetMaxPcieLinkGeneration(long gpu, unsigned *generation) { CHECK(gpu); *generation = value("max-generation", gpu, 4); return 0; }
int nvmlDeviceGetCurrPcieLinkWidth(long gpu, unsigned *width) { CHECK(gpu); *width = value("width", gpu, 16); return 0; }
int nvmlDeviceGetMaxPcieLinkWidth(long gpu, unsigned *width) { CHECK(gpu); *width = value("max-width", gpu, 16); return 0; }
int nvmlDeviceGetComputeRunningProcesses_v3(long gpu, unsigned *count, void *list) { (void)list; CHECK(gpu); return (*count = value("jobs", gpu, 0)) ? 7 : 0; }
int nvmlDeviceGetNvLinkState(long gpu, int link, unsigned *is_up) { CHECK(gpu); *is_up = link >= value("links-down", gpu, 0); return link < value("links", gpu, 0) ? 0 : 3; }
int nvmlDeviceGetNvLinkErrorCounter(long gpu, int link, int counter, unsigned long *count) { CHECK(gpu); *count = link == 5 && counter < 2 ? value(counter ? "recoveries" : "replays", gpu, 0) : 0; return 0; }
int nvmlDeviceGetCurrentClocksThrottleReasons(long gpu, unsigned long *reasons) { CHECK(gpu); *reasons = value("slowdown", gpu, 1); return 0; }
int nvmlDeviceGetTemperature(long gpu, int sensor, unsigned *degrees) { (void)sensor; CHECK(gpu); *degrees = value("heat", gpu, 35); return 0; }
int nvmlDeviceGetEnforcedPowerLimit(long gpu, unsigned *milliwatts) { CHECK(gpu); *milliwatts = value("watts", gpu, 400) * 1000; return 0; }
int nvmlDeviceGetVbiosVersion(long gpu, char *version, unsigned len) { CHECK(gpu); snprintf(version, len, "92.00.%02X.00.01", value("vbios", gpu, 0xCF)); return 0; }
int nvmlDeviceGetSramEccErrorStatus(long gpu, unsigned *status) { CHECK(gpu); status[24] = value("sram", gpu, 0); return status[0] == (104 | 1 << 24) ? 0 : 25; }
int nvmlDeviceGetRetiredPages(long gpu, int cause, unsigned *count, void *list) { (void)cause, (void)list; CHECK(gpu); return (*count = value("retired-each", gpu, 0)) ? 7 : 0; }
int nvmlDeviceGetMigMode(long gpu, unsigned *mode, unsigned *pending) { CHECK(gpu); *mode = *pending = value("mig", gpu, -1) >= 0; return 0; }
int nvmlDeviceGetMaxMigDeviceCount(long gpu, unsigned *count) { CHECK(gpu); *count = 7; return 0; }
int nvmlDeviceGetMigDeviceHandleByIndex(long gpu, int slot, long *instance) { CHECK(gpu); *instance = gpu; return slot < value("mig", gpu, 0) ? 0 : 6; }
int nvmlDeviceGetTotalEccErrors(long gpu, int type, int counter, unsigned long *count) { CHECK(gpu); *count = type == 1 && counter == 0 ? value("ecc", gpu, 0) : 99; return 0; }
int nvmlDeviceGetGpuFabricInfo(long gpu, unsigned *info) { CHECK(gpu); info[0] = value("cluster", gpu, 0), info[4] = value("fabric-status", gpu, 0), info[6] = value("fabric", gpu, 0); return 0; }
int nvmlDeviceGetFieldValues(long gpu, int count, unsigned *field) { (void)count; CHECK(gpu); field[7] = field[0] == 230 && !value("before-570", gpu, 0) ? 0 : 3, field[8] = value("recovery", gpu, 0); return 0; }

int nvmlSystemGetDriverVersion(char *text, unsigned len) { return getenv("FAKE_NVML_VERSION") ? snprintf(text, len, "%s", getenv("FAKE_NVML_VERSION")), 0 : 3; }
int nvmlDeviceGetDriverModel(long gpu, unsigned *now, unsigned *next) { CHECK(gpu); *now = value("model", gpu, 0), *next = value("next-model", gpu, *now); return 0; }

int nvmlDeviceGetRemappedRows(long gpu, unsigned *corrected, unsigned *uncorrected, unsigned *pending, unsigned *failed) {
    CHECK(gpu);
    *corrected = *uncorrected = 3, *pending = value("pending", gpu, 0), *failed = value("failed", gpu, 0);
    return 0;
}
