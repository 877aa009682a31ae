#include <geok/base.h>

#define DOTTED(major, minor, patch) #major "." #minor "." #patch
#define VERSION(major, minor, patch) DOTTED(major, minor, patch)

const char *geok_version(void) {
    return VERSION(GEOK_VERSION_MAJOR, GEOK_VERSION_MINOR, GEOK_VERSION_PATCH);
}
