/* A stand-in for Device Manager's library, of which Wine has only stubs. FAKE_DEVICES lists the
 * NVIDIA cards as "DEVICE:PROBLEM:SERVICE", such as "2684:43:nvlddmkm". Card N is on bus 3b+N, and
 * there is always a bridge, and the sound device of a card. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

struct device { unsigned id, problem; char service[32]; };

static int card(unsigned index, struct device *found) {
    const char *rest = getenv("FAKE_DEVICES");
    while (rest && index--) rest = strchr(rest, ',') ? strchr(rest, ',') + 1 : NULL;
    *found = (struct device){0};
    return rest && sscanf(rest, "%x:%u:%31[^,]", &found->id, &found->problem, found->service) >= 2;
}

int CM_Get_Device_ID_List_SizeW(unsigned *len, void *filter, unsigned flags) { *len = 4096; return 0; }

/* The number after the last backslash is a device's node. */
int CM_Get_Device_ID_ListW(void *filter, wchar_t *list, unsigned len, unsigned flags) {
    struct device found;
    list += swprintf(list, 99, L"PCI\\VEN_8086&DEV_7A84\\100") + 1;
    list += swprintf(list, 99, L"PCI\\VEN_10DE&DEV_22BA\\101") + 1;
    for (unsigned index = 0; card(index, &found); index++)
        list += swprintf(list, 99, L"PCI\\VEN_10DE&DEV_%04X&REV_A1\\%u", found.id, index) + 1;
    *list = 0;
    return 0;
}

int CM_Locate_DevNodeW(unsigned *node, wchar_t *id, unsigned flags) { *node = _wtoi(wcsrchr(id, L'\\') + 1); return 0; }

int CM_Get_DevNode_Status(unsigned *status, unsigned *problem, unsigned node, unsigned flags) {
    struct device found;
    card(node, &found);
    *problem = found.problem, *status = found.problem ? 0x400 : 0;
    return 0;
}

int CM_Get_DevNode_Registry_PropertyW(unsigned node, unsigned property, void *type, void *value, unsigned *bytes, unsigned flags) {
    enum { COMPATIBLE_IDS = 3, SERVICE = 5, BUS = 0x16, ADDRESS = 0x1d, NO_SUCH_VALUE = 0x25 };
    struct device found;
    int is_card = card(node, &found);
    if (property == BUS || property == ADDRESS) return *(unsigned *)value = property == BUS ? 0x3b + node : 0, *bytes = 4, 0;
    const char *text = property == SERVICE ? found.service : is_card ? "PCI\\CC_0300" : "PCI\\CC_0403";
    if (!*text || (property != SERVICE && property != COMPATIBLE_IDS)) return NO_SUCH_VALUE;
    *bytes = 2 * (mbstowcs(value, text, 99) + 1);
    return 0;
}
