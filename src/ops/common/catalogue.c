#include "ops/common/catalogue.h"

#define OP_ADDRESS(name) &geok_op_##name,
const geok_op *const geok_catalogue[] = {GEOK_OPS(OP_ADDRESS) NULL};
