/* geok: CUDA kernels for LLM training and serving, compiled on first use. This header includes all
 * the others except dlpack.h. */
#ifndef GEOK_H
#define GEOK_H

#include "base.h"
#include "device.h"
#include "exec.h"
#include "kernel.h"
#include "log.h"
#include "runtime.h"
#include "tensor.h"

#include "rmsnorm.h"

#endif
